"""A short label for the variables of a source, such as `region=eu`.

One table name can stand for different data, as when its path is `/data/${region}/orders`. The label is stored with the
results, to keep those of each region apart.
"""

from collections.abc import Mapping
from urllib.parse import quote

from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH, table_key
from airflow_dq_provider.settings.settings import Settings, may_be_secret


def source_labels(settings: Settings) -> dict[str, str] | None:
    """A label such as `region=eu` for each source that uses variables, by lower-case table name.

    The result is None if no source uses any. It is stored as `Run.source_variables`.
    """
    labels = {table_key(name): source_label(settings.variables_of_source(name)) for name in settings.sources}
    return {name: label for name, label in labels.items() if label} or None


def source_label(variables: Mapping[str, str]) -> str:
    """Join a source's variables into a label such as `env=prod,region=eu`.

    A value that may be a secret is replaced by its digest. A label that is too long to store is cut, and ends in a
    digest of the whole.
    """
    pairs = [f"{name}={_shown(name, value)}" for name, value in sorted(variables.items())]
    label = ",".join(pairs)
    if len(label) <= MAX_NAME_LENGTH:
        return label
    return f"{label[: MAX_NAME_LENGTH - 10].rpartition(',')[0]},#{digest(pairs)}"


def agrees_with(label: str, variables: Mapping[str, str]) -> bool:
    """Whether a stored label, such as `env=prod,region=eu`, has the same values as `variables`.

    A variable that is in only one of the two is ignored.
    """
    pairs = (pair.partition("=") for pair in label.split(","))
    return all(shown == _shown(name, variables[name]) for name, _, shown in pairs if name in variables)


def _shown(name: str, value: str) -> str:
    return f"#{digest(value, 12)}" if may_be_secret(name, value) else quote(value, safe="")
