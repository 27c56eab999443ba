"""A query finds a source whose name has a schema, as the queries of imported rules expect."""

import pytest

from airflow_dq_provider import validate

# Of the three orders, one is removed by the source's filter and one is negative.
QUERIES = {
    "bare": "SELECT * FROM public.orders WHERE total < 0",
    "upper_case": "SELECT * FROM PUBLIC.ORDERS WHERE total < 0",
    "quoted_parts": "SELECT * FROM `public`.`orders` WHERE total < 0",
    "alias": "SELECT o.* FROM public.orders o WHERE o.total < 0",
    "alias_with_as": "SELECT o.* FROM public.orders AS o WHERE o.total < 0",
    "column_by_last_part": "SELECT orders.id FROM public.orders WHERE orders.total < 0",
    "column_by_whole_name": "SELECT 1, public.orders.id FROM public.orders WHERE public.orders.total < 0",
    "join": "SELECT a.id FROM {batch} a JOIN public.orders ON a.id = orders.id WHERE a.total < 0",
    "with_of_the_last_part": "WITH orders AS (SELECT * FROM public.orders) SELECT * FROM orders WHERE total < 0",
    "text_is_left_alone": "SELECT * FROM public.orders WHERE total < 0 AND length('FROM public.orders') = 18",
}


@pytest.mark.parametrize("engine", ["sail", pytest.param("spark", marks=pytest.mark.spark)])
def test_a_query_reads_a_source_by_its_dotted_name(engine, request, write):
    path = write("orders.csv", "id,total\n1,5\n2,-1\n3,-2\n")
    settings = {"allow_sql_queries": True, "sources": {"public.orders": {"path": str(path), "filter": "id < 3"}}}
    check = {"table_name": "public.orders", "expectation_type": "unexpected_rows_expectation"}
    rules = [check | {"rule_id": name, "kwargs": {"unexpected_rows_query": sql}} for name, sql in QUERIES.items()]
    report = validate(rules, spark=request.getfixturevalue(engine), settings=settings)
    found = {each.rule_id: (each.status, each.unexpected_count) for each in report.results}
    assert found == dict.fromkeys(QUERIES, ("failed", 1)), [each.message for each in report.results]
