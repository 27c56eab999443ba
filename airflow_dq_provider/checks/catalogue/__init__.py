"""The built-in checks, one module for each family. Importing this package registers them."""

from airflow_dq_provider.checks.catalogue import (  # noqa: F401
    across_columns,
    distinct,
    distribution,
    expressions,
    keys,
    logical_types,
    monitors,
    order,
    outliers,
    parsing,
    queries,
    reconciliation,
    schema,
    sequences,
    statistics,
    text,
    trends,
    values,
    volume,
)
