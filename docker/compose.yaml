# A platform to try things on, reachable from this machine only. See docs/docker.md.
name: dq

x-data: &data ../.demo/data:/opt/dq/data:ro

x-airflow: &airflow
  build: {context: .., dockerfile: docker/airflow.Dockerfile}
  environment:
    AIRFLOW__CORE__EXECUTOR: LocalExecutor
    AIRFLOW__CORE__PARALLELISM: "4"
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__FERNET_KEY: ${DQ_KEY:?Set DQ_KEY, as docs/docker.md shows}
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
    AIRFLOW__API__SECRET_KEY: ${DQ_KEY}
    AIRFLOW__API_AUTH__JWT_SECRET: ${DQ_KEY}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://dq:${DQ_PASSWORD}@postgres/dq
    AIRFLOW__SMTP__SMTP_HOST: mail
    AIRFLOW__SMTP__SMTP_PORT: "1025"
    AIRFLOW__SMTP__SMTP_STARTTLS: "false"
    AIRFLOW_CONN_DQ_DEFAULT: postgres://dq:${DQ_PASSWORD}@postgres/dq
    AIRFLOW_CONN_SPARK_CLUSTER: spark://spark-master:7077
    DQ_STORE_URL: postgresql://dq:${DQ_PASSWORD}@postgres/dq
    # This cluster is pip's Spark too, so here that is the right spark-submit.
    SPARK_HOME: /opt/airflow/spark
  volumes:
    - *data
    - ./dags:/opt/airflow/dags:ro
    - ../dags_examples/from_yaml/schedules.yaml:/opt/dq/schedules.yaml:ro
    - ./dq.yaml:/opt/dq/dq.yaml:ro
    - ../demo/flights_rules.csv:/opt/dq/rules.csv:ro
    - logs:/opt/airflow/logs
  depends_on:
    init: {condition: service_completed_successfully}

x-spark: &spark
  build: {context: .., dockerfile: docker/spark.Dockerfile}
  volumes: [*data]

services:
  postgres:
    image: postgres:16
    environment:
      POSTGRES_USER: dq
      POSTGRES_PASSWORD: ${DQ_PASSWORD:?Set DQ_PASSWORD, as docs/docker.md shows}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, dq]
      interval: 3s
      retries: 20

  init:
    <<: *airflow
    command: [bash, -c, "airflow db migrate && dqctl rules import /opt/dq/rules.csv --store '$${DQ_STORE_URL}'"]
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: api-server
    ports: ["127.0.0.1:8080:8080"]

  scheduler:
    <<: *airflow
    hostname: scheduler
    command: scheduler

  dag-processor:
    <<: *airflow
    command: dag-processor

  triggerer:
    <<: *airflow
    command: triggerer

  spark-master:
    <<: *spark
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, spark-master]
    ports: ["127.0.0.1:8081:8080"]

  spark-worker:
    <<: *spark
    command: [spark-class, org.apache.spark.deploy.worker.Worker, --work-dir, /tmp/work, "spark://spark-master:7077"]
    depends_on: [spark-master]

  mail:
    image: axllent/mailpit:v1.21
    ports: ["127.0.0.1:8025:8025"]

volumes:
  database:
  logs:
