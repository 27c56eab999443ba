"""Making names unique, cutting a long name to a length, and cutting a long list of names for a message."""

from collections.abc import Sequence
from itertools import count

from airflow_dq_provider.common.exact_json import digest


def distinct_names(names: Sequence[str]) -> list[str]:
    """The names, changed where needed so that no two are alike in any letter case.

    A repeated `id` becomes `id_2`, and an empty name in the third place becomes `column_3`.
    """
    given = {name.lower() for name in names}
    chosen: dict[str, str] = {}
    for place, name in enumerate(names, 1):
        if not name or name.lower() in chosen:
            numbered = (f"{name or 'column'}_{number}" for number in count(2 if name else place))
            free = next(each for each in numbered if each.lower() not in given and each.lower() not in chosen)
            chosen[free.lower()] = free
        else:
            chosen[name.lower()] = name
    return [*chosen.values()]


def shortened(name: str, most: int, digest_length: int = 8) -> str:
    """The name itself or, if it has more than `most` characters, its start followed by `~` and a digest of all of it.

    The digest keeps apart two long names that start alike.
    """
    return name if len(name) <= most else f"{name[: most - digest_length - 1]}~{digest(name, digest_length)}"


def first_few(names: Sequence[str], most: int = 5, *, total: int | None = None, separator: str = ", ") -> str:
    """The first `most` names, followed by a count of the others, such as "a, b and 3 more".

    Give `total`, the number of all names, if `names` holds only the first of them.
    """
    more = (len(names) if total is None else total) - most
    return separator.join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
