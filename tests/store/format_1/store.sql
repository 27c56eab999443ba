BEGIN TRANSACTION;
CREATE TABLE dq_alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT dq_alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "dq_alembic_version" VALUES('1');
CREATE TABLE dq_changes (
	id INTEGER NOT NULL, 
	rule_id VARCHAR(512), 
	table_name VARCHAR(255), 
	event VARCHAR(32) NOT NULL, 
	old_values TEXT NOT NULL, 
	new_values TEXT NOT NULL, 
	changed_by VARCHAR(255) NOT NULL, 
	changed_in VARCHAR(32) NOT NULL, 
	changed_at DATETIME NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "dq_changes" VALUES(1,'order_has_id','orders','added','{}','{"table_name": "orders", "column_name": "id", "expectation_type": "expect_column_values_to_not_be_null"}','dq','command line','2027-01-02 06:08:58.232269');
INSERT INTO "dq_changes" VALUES(2,'order_id_unique','orders','added','{}','{"table_name": "orders", "column_name": "id", "expectation_type": "expect_column_values_to_be_unique"}','dq','command line','2027-01-02 06:08:58.232269');
INSERT INTO "dq_changes" VALUES(3,'status_known','orders','added','{}','{"rule_level": 2, "table_name": "orders", "column_name": "status", "expectation_type": "expect_column_values_to_be_in_set", "kwargs": {"value_set": ["new", "paid", "shipped"]}}','dq','command line','2027-01-02 06:08:58.232269');
INSERT INTO "dq_changes" VALUES(4,'total_positive','orders','added','{}','{"rule_level": 2, "table_name": "orders", "column_name": "total", "expectation_type": "expect_column_values_to_be_between", "kwargs": {"min_value": 0, "strict_min": true}}','dq','command line','2027-01-02 06:08:58.232269');
INSERT INTO "dq_changes" VALUES(5,'country_code','customers','added','{}','{"rule_level": 2, "table_name": "customers", "column_name": "country", "expectation_type": "expect_column_values_to_match_regex", "kwargs": {"regex": "^[A-Z]{2}$"}, "severity": "warning"}','dq','command line','2027-01-02 06:08:58.232269');
INSERT INTO "dq_changes" VALUES(6,'customer_exists','orders','added','{}','{"rule_level": 3, "table_name": "orders", "column_name": "customer_id", "expectation_type": "expect_column_values_to_exist_in_table", "kwargs": {"other_table": "customers", "other_column": "id"}}','dq','command line','2027-01-02 06:08:58.232269');
INSERT INTO "dq_changes" VALUES(7,'volume','orders','added','{}','{"table_name": "orders", "expectation_type": "expect_metric_to_follow_trend", "kwargs": {"metric": "row_count"}}','dq','command line','2027-01-02 06:08:59.230170');
INSERT INTO "dq_changes" VALUES(8,'country_code',NULL,'muted','{}','{"until": "2999-01-01T00:00:00+00:00", "reason": "kept for the fixture"}','dq','command line','2027-01-02 06:09:00.106304');
CREATE TABLE dq_errors (
	run_id VARCHAR(255) NOT NULL, 
	ordinal INTEGER NOT NULL, 
	rule_id VARCHAR(512) NOT NULL, 
	table_name VARCHAR(255) NOT NULL, 
	row_data TEXT NOT NULL, 
	PRIMARY KEY (run_id, ordinal)
);
INSERT INTO "dq_errors" VALUES('first',0,'status_known','orders','"dqenc:v1:iW7JhzhAd3e28WTahg6Kc0r7q4GGSNYPC9BmLZbDC+8sIOClBnO/6bZlHsdFTrSKXlyQm+5nmlayVvcgQV0="');
CREATE TABLE dq_levels (
	rule_level INTEGER NOT NULL, 
	name VARCHAR(255), 
	depends_on TEXT, 
	PRIMARY KEY (rule_level)
);
INSERT INTO "dq_levels" VALUES(1,'keys',NULL);
INSERT INTO "dq_levels" VALUES(2,'values',NULL);
INSERT INTO "dq_levels" VALUES(3,'across tables','1,2');
CREATE TABLE dq_mutes (
	id INTEGER NOT NULL, 
	rule_id VARCHAR(512), 
	table_name VARCHAR(255), 
	until DATETIME NOT NULL, 
	reason TEXT NOT NULL, 
	muted_by VARCHAR(255), 
	PRIMARY KEY (id)
);
INSERT INTO "dq_mutes" VALUES(1,'country_code',NULL,'2999-01-01 00:00:00.000000','kept for the fixture','dq');
CREATE TABLE dq_notices (
	notice_key VARCHAR(255) NOT NULL, 
	run_id VARCHAR(255) NOT NULL, 
	listener VARCHAR(255) NOT NULL, 
	event VARCHAR(32) NOT NULL, 
	subject VARCHAR(255) NOT NULL, 
	is_open BOOLEAN NOT NULL, 
	details TEXT, 
	reference_date DATETIME NOT NULL, 
	sent_at DATETIME NOT NULL, 
	PRIMARY KEY (notice_key)
);
CREATE TABLE dq_results (
	run_id VARCHAR(255) NOT NULL, 
	rule_id VARCHAR(512) NOT NULL, 
	rule_level INTEGER NOT NULL, 
	table_name VARCHAR(255) NOT NULL, 
	column_name TEXT, 
	expectation_type VARCHAR(255) NOT NULL, 
	severity VARCHAR(32) NOT NULL, 
	status VARCHAR(32) NOT NULL, 
	success BOOLEAN, 
	element_count BIGINT, 
	unexpected_count BIGINT, 
	unexpected_percent DOUBLE NOT NULL, 
	missing_count BIGINT, 
	observed_value TEXT, 
	kwargs TEXT NOT NULL, 
	message TEXT, 
	reference_date DATETIME NOT NULL, 
	execution_date DATETIME NOT NULL, 
	partition_value VARCHAR(255), 
	muted BOOLEAN DEFAULT 0 NOT NULL, 
	description TEXT, 
	owner VARCHAR(255), 
	tags TEXT, 
	metric_value DOUBLE, 
	expected_min DOUBLE, 
	expected_max DOUBLE, 
	series_key VARCHAR(255), 
	action VARCHAR(32) DEFAULT 'report' NOT NULL, 
	stage VARCHAR(32) DEFAULT 'source' NOT NULL, 
	runbook_url TEXT, 
	ordinal INTEGER DEFAULT '0' NOT NULL, 
	PRIMARY KEY (run_id, rule_id)
);
INSERT INTO "dq_results" VALUES('first','order_has_id',1,'orders','id','expect_column_values_to_not_be_null','critical','passed',1,6,0,0.0,0,NULL,'{}',NULL,'2024-01-31 00:00:00.000000','2027-01-02 06:09:01.034280',NULL,0,NULL,'sales',NULL,NULL,NULL,NULL,NULL,'report','source',NULL,0);
INSERT INTO "dq_results" VALUES('first','order_id_unique',1,'orders','id','expect_column_values_to_be_unique','critical','passed',1,6,0,0.0,0,NULL,'{}',NULL,'2024-01-31 00:00:00.000000','2027-01-02 06:09:01.034280',NULL,0,NULL,'sales',NULL,NULL,NULL,NULL,NULL,'report','source',NULL,1);
INSERT INTO "dq_results" VALUES('first','status_known',2,'orders','status','expect_column_values_to_be_in_set','critical','failed',0,6,1,1.66666666666666642981e+01,0,NULL,'{"value_set": ["new", "paid", "shipped"]}','unexpected in 1 of 6 rows (16.7%)','2024-01-31 00:00:00.000000','2027-01-02 06:09:01.034280',NULL,0,NULL,'sales',NULL,NULL,NULL,NULL,NULL,'report','source',NULL,2);
INSERT INTO "dq_results" VALUES('first','total_positive',2,'orders','total','expect_column_values_to_be_between','critical','passed',1,6,0,0.0,0,NULL,'{"min_value": 0, "strict_min": true}',NULL,'2024-01-31 00:00:00.000000','2027-01-02 06:09:01.034280',NULL,0,NULL,'sales',NULL,NULL,NULL,NULL,NULL,'report','source',NULL,3);
INSERT INTO "dq_results" VALUES('first','country_code',2,'customers','country','expect_column_values_to_match_regex','warning','passed',1,3,0,0.0,0,NULL,'{"regex": "^[A-Z]{2}$"}',NULL,'2024-01-31 00:00:00.000000','2027-01-02 06:09:01.034280',NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'report','source',NULL,4);
INSERT INTO "dq_results" VALUES('first','customer_exists',3,'orders','customer_id','expect_column_values_to_exist_in_table','critical','skipped',NULL,NULL,NULL,0.0,NULL,NULL,'{"other_table": "customers", "other_column": "id"}','not run, as level 2 did not pass','2024-01-31 00:00:00.000000','2027-01-02 06:09:01.034280',NULL,0,NULL,'sales',NULL,NULL,NULL,NULL,NULL,'report','source',NULL,5);
INSERT INTO "dq_results" VALUES('first','volume',1,'orders',NULL,'expect_metric_to_follow_trend','critical','skipped',NULL,NULL,NULL,0.0,NULL,'6','{"metric": "row_count"}','too little history: average needs 1 earlier value, and has 0','2024-01-31 00:00:00.000000','2027-01-02 06:09:01.034280',NULL,0,NULL,'sales',NULL,6.0,NULL,NULL,'7ed552273fed6880039899f816316efd','report','source',NULL,6);
CREATE TABLE dq_rules (
	id INTEGER NOT NULL, 
	rule_id VARCHAR(255), 
	rule_level INTEGER, 
	table_name VARCHAR(255) NOT NULL, 
	column_name VARCHAR(255), 
	expectation_type VARCHAR(255) NOT NULL, 
	kwargs TEXT, 
	severity VARCHAR(32), 
	action VARCHAR(32), 
	stage VARCHAR(32), 
	scope VARCHAR(32), 
	enabled BOOLEAN, 
	description TEXT, 
	owner VARCHAR(255), 
	tags TEXT, 
	runbook_url TEXT, 
	imported_digest VARCHAR(255), 
	PRIMARY KEY (id), 
	CONSTRAINT dq_rules_rule_id UNIQUE (rule_id)
);
INSERT INTO "dq_rules" VALUES(1,'order_has_id',1,'orders','id','expect_column_values_to_not_be_null','{}','critical','report','source','partition',1,NULL,NULL,NULL,NULL,'cb5651bbe798727e42511b84cc27bfda2d54fb854204232eb8dbf9ba0afa40ad');
INSERT INTO "dq_rules" VALUES(2,'order_id_unique',1,'orders','id','expect_column_values_to_be_unique','{}','critical','report','source','partition',1,NULL,NULL,NULL,NULL,'40de4f8ad20f35d4faeeff3444a54cf086e776d2310273c20e24c079956eee35');
INSERT INTO "dq_rules" VALUES(3,'status_known',2,'orders','status','expect_column_values_to_be_in_set','{"value_set": ["new", "paid", "shipped"]}','critical','report','source','partition',1,NULL,NULL,NULL,NULL,'352496cf26e2bb0b5196d93219fcdb84bd259c1d80520e2191dc3667b1ef92e9');
INSERT INTO "dq_rules" VALUES(4,'total_positive',2,'orders','total','expect_column_values_to_be_between','{"min_value": 0, "strict_min": true}','critical','report','source','partition',1,NULL,NULL,NULL,NULL,'477daaa22ce5dce01b9f4ae0f795b4fb345ce1cb653b1161ea3d02e4af546349');
INSERT INTO "dq_rules" VALUES(5,'country_code',2,'customers','country','expect_column_values_to_match_regex','{"regex": "^[A-Z]{2}$"}','warning','report','source','partition',1,NULL,NULL,NULL,NULL,'150f348991773d69a73bcdf9a5a1cac21340619becda784b6b8680c68aa82a0b');
INSERT INTO "dq_rules" VALUES(6,'customer_exists',3,'orders','customer_id','expect_column_values_to_exist_in_table','{"other_table": "customers", "other_column": "id"}','critical','report','source','partition',1,NULL,NULL,NULL,NULL,'1c472d290d7bc97f1424e726625700df483614f57cb589b373e6b0c2dded7ad4');
INSERT INTO "dq_rules" VALUES(7,'volume',1,'orders',NULL,'expect_metric_to_follow_trend','{"metric": "row_count"}','critical','report','source','partition',1,NULL,NULL,NULL,NULL,'0c38af301bd01e74593f306834898742308d8abf10de641c1651f0e75ac2e6c7');
CREATE TABLE dq_runs (
	run_id VARCHAR(255) NOT NULL, 
	attempt INTEGER DEFAULT '1' NOT NULL, 
	status VARCHAR(32) NOT NULL, 
	levels TEXT, 
	fail_on VARCHAR(32) DEFAULT 'critical' NOT NULL, 
	dag_id VARCHAR(255), 
	dag_run_id VARCHAR(255), 
	task_id VARCHAR(255), 
	map_index INTEGER, 
	try_number INTEGER, 
	task_url TEXT, 
	is_backfill BOOLEAN DEFAULT 0 NOT NULL, 
	started_at DATETIME DEFAULT CURRENT_TIMESTAMP NOT NULL, 
	reference_date DATETIME DEFAULT CURRENT_TIMESTAMP NOT NULL, 
	finished_at DATETIME, 
	error TEXT, 
	process VARCHAR(255), 
	heartbeat_at DATETIME, 
	listener_errors TEXT, 
	given_tables TEXT, 
	settings TEXT, 
	PRIMARY KEY (run_id)
);
INSERT INTO "dq_runs" VALUES('first',1,'failed','1,2,3','critical',NULL,NULL,NULL,NULL,NULL,NULL,0,'2027-01-02 06:09:01.034280','2024-01-31 00:00:00.000000','2027-01-02 06:09:04.846310',NULL,'worker/1 1','2027-01-02 06:09:01.052219',NULL,NULL,'{"application_name": "dq", "store": {"url": "sqlite:////srv/shop/dq.db", "auto_migrate": true}, "fail_on": "critical", "sources": {"customers": {"options": {}, "path": "/srv/shop/data/customers.csv", "format": "csv", "key_fields": []}, "orders": {"options": {}, "path": "/srv/shop/data/orders.csv", "format": "csv", "key_fields": []}}, "time_zone": "UTC", "reference_date_format": "%Y-%m-%d", "execution_date_format": "%Y-%m-%d %H:%M:%S", "hold_back": "level", "samples": {"enabled": true, "size": 100}, "lake": {}, "case_sensitive": false, "allow_sql_queries": false, "check_modules": [], "spark_options": {"spark.example.password": "dqenc:v1:glYrRr2Dm0XFqrObXvFPOld2d++abMUqsC5EVFyaqQT/P2LFdQSLAT2NznPLvQq1ByLB1rGbqVhuOzf/Vxhs7ZCu"}, "encryption": {"key_fields": [], "encrypt_samples": true}, "listeners": [], "allow_notifications": true, "aggregated_kafka_output": false}');
CREATE TABLE dq_stats (
	run_id VARCHAR(255) NOT NULL, 
	table_name VARCHAR(255) NOT NULL, 
	input_count BIGINT NOT NULL, 
	error_count BIGINT, 
	output_count BIGINT, 
	error_percentage DOUBLE, 
	success_percentage DOUBLE, 
	output_percentage DOUBLE, 
	dropped_percentage DOUBLE, 
	drop_threshold_reached BOOLEAN DEFAULT 0 NOT NULL, 
	late_count BIGINT, 
	partition_column VARCHAR(255), 
	partition_format VARCHAR(255), 
	partition_value VARCHAR(255), 
	reference_date DATETIME NOT NULL, 
	execution_date DATETIME NOT NULL, 
	ordinal INTEGER DEFAULT '0' NOT NULL, 
	PRIMARY KEY (run_id, table_name)
);
INSERT INTO "dq_stats" VALUES('first','orders',6,1,6,1.66666666666666642981e+01,8.33333333333333428107e+01,100.0,0.0,0,NULL,NULL,NULL,NULL,'2024-01-31 00:00:00.000000','2027-01-02 06:09:01.034280',0);
INSERT INTO "dq_stats" VALUES('first','customers',3,0,3,0.0,100.0,100.0,0.0,0,NULL,NULL,NULL,NULL,'2024-01-31 00:00:00.000000','2027-01-02 06:09:01.034280',1);
CREATE TABLE dq_tables (
	table_name VARCHAR(255) NOT NULL, 
	allow_empty BOOLEAN, 
	partition_column VARCHAR(255), 
	partition_format VARCHAR(255), 
	partition_offset VARCHAR(255), 
	owner VARCHAR(255), 
	rule_sets TEXT, 
	PRIMARY KEY (table_name)
);
INSERT INTO "dq_tables" VALUES('orders',0,NULL,'%Y-%m-%d',NULL,'sales',NULL);
CREATE INDEX dq_changes_rule ON dq_changes (rule_id);
CREATE INDEX dq_notices_run ON dq_notices (run_id);
CREATE INDEX dq_notices_open ON dq_notices (is_open, listener);
CREATE INDEX dq_results_series ON dq_results (series_key, reference_date);
CREATE INDEX dq_results_reference_date ON dq_results (reference_date);
CREATE INDEX dq_results_rule ON dq_results (rule_id, reference_date, execution_date, status);
CREATE INDEX dq_runs_started_at ON dq_runs (started_at);
CREATE INDEX dq_runs_dag_run ON dq_runs (dag_id, dag_run_id);
CREATE INDEX dq_runs_status ON dq_runs (status);
CREATE INDEX dq_runs_reference_date ON dq_runs (reference_date);
CREATE VIEW dq_latest_results AS
SELECT run_id, rule_id, rule_level, table_name, column_name, expectation_type, severity, status, success, element_count, unexpected_count, unexpected_percent, missing_count, observed_value, kwargs, message, reference_date, execution_date, partition_value, muted, description, owner, tags, metric_value, expected_min, expected_max, series_key, action, stage, runbook_url, ordinal FROM (
    SELECT r.*,
        ROW_NUMBER() OVER (PARTITION BY reference_date, rule_id ORDER BY execution_date DESC, run_id DESC) AS recency,
        MAX(CASE WHEN status IN ('passed', 'failed') THEN execution_date END)
            OVER (PARTITION BY reference_date, LOWER(table_name)) AS table_checked
    FROM dq_results r
) ranked
WHERE recency = 1 AND (
    expectation_type NOT IN (
        'expect_records_to_parse', 'expect_table_to_have_rows',
        'expect_rows_to_have_an_event_time', 'expect_event_times_not_to_be_in_the_future'
    ) OR execution_date >= table_checked
);
COMMIT;
