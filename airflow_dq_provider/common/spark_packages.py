"""Checking that the packages pyspark and pyspark-client, which install into one folder, have one version."""

from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

from airflow_dq_provider.common.errors import SparkError


def spark_versions() -> dict[str, str]:
    """The version of each of the packages pyspark and pyspark-client that is installed where `import pyspark` looks.

    Under `spark-submit` the result is empty, because the driver imports Spark's own pyspark.zip and no package.
    """
    spec = find_spec("pyspark")
    folders = [str(Path(spec.origin).parents[1])] if spec and spec.origin else []
    names = ("pyspark", "pyspark-client")
    return {name: each.version for name in names for each in distributions(name=name, path=folders)}


def refuse_mixed_spark_packages() -> None:
    """Raise if the packages pyspark and pyspark-client have different versions.

    Both install into one folder, `pyspark`. Neither pip nor uv notices a mix, because neither package requires the
    other.
    """
    versions = spark_versions()
    if len(set(versions.values())) > 1:
        # The error tells the user to change pyspark to match pyspark-client, and not the other way round, because
        # Airflow's constraints file pins the version of pyspark-client.
        pin = f"pyspark=={versions['pyspark-client']}"
        raise SparkError(
            f"pyspark {versions['pyspark']} and pyspark-client {versions['pyspark-client']} share a folder and must be "
            f"one version. Add {pin} to your requirements, or run: pip install {pin}"
        )
