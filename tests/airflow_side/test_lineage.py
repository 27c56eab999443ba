import pytest

from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.operators.lineage import lineage_of
from tests.support import shop


@pytest.mark.parametrize(
    ("sources", "name"),
    [
        ("{}", ("hive://metastore", "orders")),
        ("{orders: {table: sales.orders}}", ("hive://metastore", "sales.orders")),
        ("{Orders: /lake/orders}", ("file", "/lake/orders")),
        ("{orders: 's3a://key:secret@lake/shop/orders'}", ("s3://lake", "shop/orders")),
        ("{orders: 'hdfs://node:8020/orders'}", ("hdfs://node:8020", "/orders")),
    ],
)
def test_a_table_is_named_as_openlineage_names_it(store, config, sources, name):
    config.write_text(f"sources: {sources}")
    report = shop.record(store, {"order_id": "failed", "customer_id": "skipped"})
    (dataset,) = lineage_of(report, TaskSettings.read(config, "dq_default", {}), "hive://metastore").inputs
    assert (dataset.namespace, dataset.name) == name
