"""Which jars and settings Spark needs for a format or file system that it does not come with."""

import os
from collections.abc import Mapping
from pathlib import Path

import pyspark

# The Delta and Iceberg packages that error messages recommend, for each version of Spark.
_DELTA = {
    "3.5": "delta-spark_2.12:3.3.2",
    "4.0": "delta-spark_2.13:4.0.1",
    "4.1": "delta-spark_4.1_2.13:4.4.1",
    "4.2": "delta-spark_4.2_2.13:4.4.1",
}
_ICEBERG = {
    "3.5": "iceberg-spark-runtime-3.5_2.12:1.10.1",
    "4.0": "iceberg-spark-runtime-4.0_2.13:1.10.1",
    "4.1": "iceberg-spark-runtime-4.1_2.13:1.12.0",
}
_TABLE_FORMATS = {
    "delta": ("io.delta", _DELTA, "delta-spark_{}_2.13"),
    "iceberg": ("org.apache.iceberg", _ICEBERG, "iceberg-spark-runtime-{}_2.13"),
}
_SETTINGS = {
    "delta": {
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    }
}
# For each format or URL scheme, a part of the name of the jar that provides it. The part has no version, so it matches
# any release.
_JAR_NAMES = {"delta": "delta-spark", "iceberg": "iceberg-spark", "s3a": "hadoop-aws", "avro": "spark-avro"}
_PARTS_OF_SPARK = {"avro": "spark-avro", "kafka": "spark-sql-kafka-0-10"}


def advice_for(name: str, version: str = pyspark.__version__) -> str:
    """Advice for a user whose Spark does not know `name`, which is a format such as delta or a scheme such as s3a."""
    line, scala = ".".join(version.split(".")[:2]), "2.12" if version < "4" else "2.13"
    if name in _TABLE_FORMATS:
        group, releases, pattern = _TABLE_FORMATS[name]
        package = f"{group}:{releases.get(line) or pattern.format(line) + ':VERSION'}"
        settings = {"spark.jars.packages": package, **_SETTINGS.get(name, {})}
        options = ", ".join(f'{key}: "{value}"' for key, value in settings.items())
        doubt = "" if line in releases else f" (the newest Spark for which we know a release is {max(releases)})"
        return f"Spark {line} needs a jar for {name}; run with --spark sail, or set spark_options: {{{options}}}{doubt}"
    if name in _PARTS_OF_SPARK:
        package = f"org.apache.spark:{_PARTS_OF_SPARK[name]}_{scala}:{version}"
        return f"Spark needs a jar for {name}; add {package} to spark.jars.packages in spark_options"
    if name in ("s3", "s3a", "s3n", "abfs", "abfss", "wasb", "wasbs"):
        package = f"org.apache.spark:spark-hadoop-cloud_{scala}:{version}"
        scheme = ", and write s3a://" if name in ("s3", "s3n") else ""
        return f"Spark needs jars for {name}://; run with --spark sail, or add {package} to spark.jars.packages{scheme}"
    return f"Spark does not know {name!r}; correct it, or add its jar to spark.jars.packages in spark_options"


def is_missing(name: str, spark_options: Mapping[str, str]) -> bool:
    """Whether a local Spark with these options would surely lack the jar or a setting for a format or scheme.

    `name` is, for example, delta or s3a. The answer is False for a name that is not in `_JAR_NAMES`.
    """
    home = Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent)
    defaults = Path(os.environ.get("SPARK_CONF_DIR") or home / "conf", "spark-defaults.conf")
    given = " ".join(
        [
            *spark_options.values(),
            *(jar.name for jar in home.glob("jars/*.jar")),
            defaults.read_text(errors="replace") if defaults.is_file() else "",
            os.environ.get("PYSPARK_SUBMIT_ARGS", ""),
        ]
    ).replace("spark-hadoop-cloud", "hadoop-aws")
    # A class path with a wildcard may hold any jar.
    has_jar = name not in _JAR_NAMES or _JAR_NAMES[name] in given or "/*" in given
    return not has_jar or (name in _SETTINGS and _SETTINGS[name]["spark.sql.extensions"] not in given)
