"""The ids that rules have when they check the rows whose partition is null.

With ids of their own, those results have their own history and incidents, and never hide the result of a day.
"""

from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH

NULL_PARTITION_SUFFIX = ":null_partition"


def id_in_null_partition(name: str) -> str:
    """The id for a rule's id, or for a table's name, as in `orders:null_partition`. A long name is cut short."""
    room = MAX_NAME_LENGTH - len(NULL_PARTITION_SUFFIX)
    return (name if len(name) <= room else f"{name[: room - 9]}~{digest(name)}") + NULL_PARTITION_SUFFIX


def ids_of(rule_id: str) -> set[str]:
    """The ids by which a mute or a listener may name a result's rule. In the null partition, its usual id is one."""
    return {rule_id, rule_id.removesuffix(NULL_PARTITION_SUFFIX)}
