import json

import pytest

from airflow_dq_provider import load_rules, validate
from airflow_dq_provider.common.errors import UsageError

# These are row rules of the tool Spark Expectations, which fails a row when the expression is false or null. The rules
# imported from them must fail the same rows.
ROW_EXPECTATIONS = [
    "qty > 0",
    "qty IS NULL OR qty > {least}",
    "code rlike '^[A-Z]{2}$'",
    "state != 'over (select' -- a remark",
    "count(*) over(partition by id order by 1)=1",
    "(COUNT(1) OVER (PARTITION BY `state`, customer) = 1)",
    "count(*) over (partition by id order by qty) = 1",
    "sum(qty) over (partition by customer) < 9",
    "customer in (select id from customers where id > 7)",
    "row_number() over(partition by id order by 1)=1",
    "row_number() over (partition by customer, state order by qty desc) = 1",
]
VERDICTS = [
    ("agg_dq", "sum(qty) = 15", True),
    ("agg_dq", "avg(qty) between 4 and 5", False),
    ("agg_dq", "max(if(qty > 99, qty, NULL)) > 0", False),
    ("agg_dq", "count(distinct customer) = (select count(*) from customers)", True),
    ("query_dq", "(select count(*) from orders_view) > (select count(*) from customers)", True),
    ("query_dq", "(select max(qty) from orders where state = 'a@b from c') > 0", False),
    ("query_dq", "(select max(extract(year from day)) from orders) = 2024", True),
    ("query_dq", "(select count(*) from orders join customers on orders.customer = customers.id) = 5", True),
    ("query_dq", "(select count(*) from orders o, customers c where o.customer = c.id) = 5", True),
    ("query_dq", "(with big as (select * from orders where qty > 1) select count(*) from big) = 2", True),
    ("query_dq", "({a}) < ({b})@a@select count(*) from orders@b@select count(*) from customers", False),
    ("query_dq", "select count(*) = 2 from orders where code rlike '^[A-Z]{2}$'", True),
]


def row(rule, expectation="qty > 0", rule_type="row_dq", **more):
    shared = {"product_id": "shop", "table_name": "orders", "enable_for_target_dq_validation": False}
    return {**shared, "rule_type": rule_type, "rule": rule, "expectation": expectation, **more}


@pytest.fixture
def convert(write):
    return lambda *rows: load_rules(write("rules.json", json.dumps(rows)), variables={"least": "1"})


@pytest.mark.spark
def test_converted_rules_keep_their_meaning(convert, shop, spark):
    rules = convert(
        *(row(f"rows {number}", text) for number, text in enumerate(ROW_EXPECTATIONS)),
        *(row(f"verdict {number}", text, kind) for number, (kind, text, _) in enumerate(VERDICTS)),
    )
    results = {r.rule_id: r for r in validate(rules, shop, spark=spark, settings={"allow_sql_queries": True}).results}
    assert {rule_id: r.message for rule_id, r in results.items() if r.status == "error"} == {}
    for number, (_, text, passes) in enumerate(VERDICTS):
        assert results[f"verdict {number}"].success == passes, text
    for rule, text in zip(rules, ROW_EXPECTATIONS, strict=False):
        query = f"SELECT ({text.replace('{least}', '1').replace('{2}', '{{2}}')}\n) FROM {{orders}}"
        rows = spark.sql(query.replace("customers", "{customers}"), **shop).collect()
        failing = sum(met is not True for (met,) in rows)
        result = results[rule.rule_id]
        counted = result.observed_value if result.unexpected_count is None else result.unexpected_count
        assert (result.success, counted) == (False, failing), text


@pytest.mark.spark
def test_target_rules_see_the_rows_that_are_left(convert, shop, spark):
    both = {"enable_for_target_dq_validation": True}
    rules = convert(
        row("positive", "qty > 0", action_if_failed="drop"),
        row("count", "count(*) = 3", "agg_dq", **both),
        row("query", "(select count(*) from orders) - (select count(*) from orders_view) = 3", "query_dq", **both),
    )
    results = validate(rules, shop, spark=spark, settings={"allow_sql_queries": True}).results
    assert {r.rule_id: r.status for r in results} == {
        "positive": "failed",
        "count": "failed",
        "count.output": "passed",
        "query": "failed",
        "query.output": "passed",
    }


def test_a_table_exported_as_csv_gives_every_field(write):
    text = (
        "product_id,table_name,rule_type,rule,column_name,expectation,action_if_failed,tag,description,"
        "enable_for_source_dq_validation,enable_for_target_dq_validation,is_active,enable_error_drop_alert,"
        "error_drop_threshold,query_dq_delimiter,enable_querydq_custom_output,priority\n"
        "shop,orders,row_dq,a,qty,qty > 0,drop,validity,Some,false,false,true,false,0,null,null,high\n"
        "shop,orders,row_dq,b,qty,qty < 9,ignore,,,true,true,false,false,0,,,\n"
        "shop,orders,agg_dq,c,,count(*) > 0,fail,,,true,true,true,false,0,,,\n"
        "shop,orders,agg_dq,d,,count(*) > 1,fail,,,false,false,true,false,0,,,\n"
    )
    rules = load_rules(write("rules.csv", text))
    assert [(r.rule_id, r.severity, r.action, r.stage, r.enabled) for r in rules] == [
        ("a", "warning", "drop", "source", True),
        ("b", "info", "report", "source", False),
        ("c", "critical", "report", "source", True),
        ("c.output", "critical", "report", "output", True),
        ("d", "critical", "report", "source", False),
    ]
    first = rules[0]
    assert (first.column_name, first.description) == ("qty", "Some")
    assert first.tags == ("validity", "product:shop", "priority:high")


@pytest.mark.parametrize(
    ("written", "converted"),
    [
        ("select 1 from orders where a is distinct from b", "select 1 from {batch} where a is distinct from b"),
        ("select 1 from `sales`.`old` o, b -- from c", "select 1 from {sales.old} o, {b} -- from c"),
        ("select orders.a from orders", "select orders.a from {batch} AS `orders`"),
        ("select 1 from a lateral view explode(m) t as k, v", "select 1 from {a} lateral view explode(m) t as k, v"),
        ("select 1 from range(3), values (1)", "select 1 from range(3), values (1)"),
        ("select 1 from a |> where x > 1", "select 1 from {a} |> where x > 1"),
    ],
)
def test_views_become_sources_and_the_rest_stays_as_written(convert, written, converted):
    [rule] = convert(row("a", written, "query_dq"))
    assert f"({converted}" in rule.kwargs["unexpected_rows_query"]


@pytest.mark.parametrize(
    ("window", "kwargs"),
    [
        ("count(*) over (partition by `a b`, order)", {"column_list": ["a b", "order"]}),
        ("row_number() over (partition by a order by null)", {"column_list": ["a"], "keep_first": True}),
        (
            "row_number() over (partition by a order by b DESC, c)",
            {"column_list": ["a"], "keep_first": True, "order_by": ["b DESC", "c"]},
        ),
        ("row_number() over (partition by a order by rand())", None),
        ("row_number() over (partition by a order by b desc nulls first)", None),
        ("count(*) over (partition by a order by a rows 1 preceding)", None),
        ("count(*) over (partition by lower(a))", None),
    ],
)
def test_only_a_window_over_plain_columns_becomes_a_uniqueness_check(convert, window, kwargs):
    [rule] = convert(row("a", f"{window} = 1"))
    if kwargs:
        assert rule.kwargs == {**kwargs, "ignore_row_if": "never"}
    else:
        assert rule.expectation_type == "unexpected_rows_expectation"


def test_a_name_used_for_several_tables_loses_no_rule(convert):
    rules = convert(row("a"), row("a", table_name="items"), row("b"), row("b", product_id="web"), row("c"))
    assert [rule.rule_id for rule in rules] == ["orders.a", "items.a", "shop.b", "web.b", "c"]


def test_a_rule_file_takes_its_defaults_and_the_chosen_environment(write):
    text = """
    product_id: shop
    defaults: {rule_type: row_dq, action_if_failed: drop}
    dq_env: {DEV: {table_name: dev.orders}, PROD: {table_name: sales.orders, action_if_failed: fail}}
    rules: [{rule: a, expectation: qty > 0}, {rule: b, expectation: qty < 9, action_if_failed: ignore}]
    """
    rules = load_rules(write("rules.yaml", text), variables={"env": "prod"})
    assert [(r.table_name, r.severity) for r in rules] == [("sales.orders", "critical"), ("sales.orders", "info")]
    with pytest.raises(UsageError, match="--var env=NAME"):
        load_rules(write("rules.yaml", text))


@pytest.mark.parametrize(
    ("refused", "cause"),
    [
        (row("a", "rank() over (partition by id order by qty) = 1", action_if_failed="drop"), "cannot drop rows"),
        (row("a", "sum(qty) > 0", "agg_dq", action_if_failed="drop"), "only a row_dq rule can drop"),
        (row("a", "qty > {most}"), "--var most=VALUE"),
        (row("a", "true) OR (true", "query_dq"), "brackets of its SQL do not match"),
        (row("a", "({a}) > 0@a", "query_dq"), "@alias@query"),
        (row("a", rule_type="column_dq"), "rule_type: should be"),
        (row("a", is_activ=False), "did you mean 'is_active'"),
    ],
)
def test_a_rule_that_cannot_be_carried_over_says_why(convert, refused, cause):
    [rule] = convert(refused)
    assert rule.rule_id == "a"
    assert cause in " ".join(rule.unreadable.values())
