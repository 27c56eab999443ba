"""Custom checks as a user would write them, for tests. Their logic runs in Python on the Spark executors."""

import time
from pathlib import Path

from airflow_dq_provider.checks import BaseRowCheck, BaseRowCheckConfig, register_check_config


def is_odd(value, hang_after_touching):
    import simplejson

    if hang_after_touching:
        Path(hang_after_touching).touch()
        time.sleep(900)
    return simplejson.loads(str(value)) % 2 == 1


class Odd(BaseRowCheck):
    def __init__(self, column, hang_after_touching):
        self.column, self.signal = column, hang_after_touching

    def passes(self, columns):
        from pyspark.sql import functions as F

        return F.udf(is_odd, "boolean", useArrow=False)(columns[self.column], F.lit(self.signal))


@register_check_config("expect_odd")
class OddConfig(BaseRowCheckConfig):
    check_class = Odd
    column: str
    hang_after_touching: str = ""
