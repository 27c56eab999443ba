"""The ids that rules have when they check the rows whose partition is null.

With ids of their own, those results have their own history and alerts, and never hide a rule's result on an ordinary
partition.
"""

from airflow_dq_provider.common.names import shortened
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH

_SUFFIX = ":null_partition"


def id_in_null_partition(name: str) -> str:
    """The id under which a rule reports on rows whose partition is null, such as `orders:null_partition`.

    `name` is the rule's usual id, or a table's name. If it is too long, it is shortened and a digest is added.
    """
    return shortened(name, MAX_NAME_LENGTH - len(_SUFFIX)) + _SUFFIX


def is_id_in_null_partition(rule_id: str) -> bool:
    return rule_id.endswith(_SUFFIX)
