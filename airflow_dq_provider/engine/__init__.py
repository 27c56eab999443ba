"""The Spark side of a run: reading tables, checking them and writing outputs. It also works over Spark Connect."""

from airflow_dq_provider.common.spark_packages import refuse_mixed_spark_packages

# Stop with a clear error if pyspark and pyspark-client, which share a folder, are installed in different versions. This
# is done here because every use of Spark starts by importing this package. Such a mix would otherwise fail in that
# import, or later, with an error that does not name the cause.
refuse_mixed_spark_packages()
