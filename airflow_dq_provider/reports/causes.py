"""The sentences with which `dqctl explain` describes the likely causes of a failed rule."""

from airflow_dq_provider.reports.wording import counted, number, share
from airflow_dq_provider.results.causes import Cause
from airflow_dq_provider.results.groups import GroupKey, equation, label_of
from airflow_dq_provider.results.result import Result

NO_EARLIER_DATA = (
    "There is no earlier data to compare with. That needs partitions, ${reference_date} in the source, "
    "or a Delta or Iceberg table that has passed this rule before."
)

_FEWEST_FOR_AN_EVEN_SPREAD = 20
_LONGEST_VALUE = 200


def in_group(key: GroupKey, summary: str) -> str:
    return f"The worst group is {label_of(key)}. {summary}"


def in_other_table(name: str, summary: str) -> str:
    return f"Most differences are keys that only {name} has, so its rows were examined. {summary}"


def gathering_summary(result: Result, rows: int, unexpected: int, good: int, *, has_causes: bool) -> str:
    # A rule that compares two tables also counts the rows that only the other table has. The search for causes did not
    # look at those rows, so they are subtracted before its count is compared with the run's.
    elsewhere = result.observed_value.get("only_in_other", 0) if isinstance(result.observed_value, dict) else 0
    in_the_run = (result.unexpected_count or 0) - elsewhere
    has_changed = result.element_count is not None and unexpected != in_the_run
    found = f"{unexpected:,} of {counted(rows, 'row')} {'is' if unexpected == 1 else 'are'} unexpected"
    found += f" now; the run found {in_the_run:,}." if has_changed else "."
    if elsewhere:
        found += f" The run also found {counted(elsewhere, 'row')} only in the other table, which `dqctl rows` shows."
    if has_causes or not unexpected:
        return found
    if not good:
        return f"{found} No row passes, so nothing sets the unexpected ones apart."
    if unexpected < _FEWEST_FOR_AN_EVEN_SPREAD:
        return f"{found} That is too few to tell a cause from chance."
    return f"{found} They are spread evenly: no value, pair of values, file or hour stands out."


def gathered(cause: Cause, rows: int, unexpected: int, *, are_nulls: bool) -> Cause:
    """A copy of `cause`, a group of rows such as `country = DE`, whose text gives its share of the unexpected rows.

    An example is "90% of the nulls have country = DE, which is 5% of the rows". `rows` and `unexpected` are the counts
    for the whole table or partition.
    """
    text = (
        f"{_percent(cause.unexpected_count, unexpected)} of the {'nulls' if are_nulls else 'unexpected rows'} have "
        f"{_condition(cause)}, which is {_percent(cause.element_count, rows)} of the rows"
    )
    return cause.model_copy(update={"text": text})


def earlier_data(result: Result, *, was_checked: bool) -> str:
    if was_checked:
        data = f"partition, {result.partition_value}" if result.partition_value else "data"
        return f"the last good {data} (run {result.run_id})"
    data = f"the previous partition, {result.partition_value}" if result.partition_value else "the day before"
    return f"{data} (the rule has not passed before)"


def unreadable(earlier: str, error: Exception) -> str:
    return f"Nothing could be compared with {earlier}: {error}."


def change_summary(earlier: str, whole: Cause, quantity: str, *, has_causes: bool) -> str:
    found = f"Compared with {earlier}: {_change(whole, quantity)}."
    if has_causes:
        return found
    if not (whole.element_count and whole.usual_count):
        return f"{found} With no rows on one side, no part can stand out."
    return f"{found} Any change is spread evenly: no value, pair of values, file or hour accounts for it."


def changed(cause: Cause, quantity: str) -> Cause:
    """A copy of `cause`, a group of rows such as `country = DE`, whose text says how it differs from earlier data.

    An example is "country = DE: 10 rows, usually 500". If a number other than the row count is compared, `quantity`
    names it, such as "sum of amount".
    """
    return cause.model_copy(update={"text": f"{_condition(cause)}: {_change(cause, quantity)}"})


def _change(cause: Cause, quantity: str) -> str:
    rows = f"{counted(cause.element_count, 'row')}, usually {cause.usual_count:,}"
    if not quantity:
        return rows
    now, usual = (number(value) or "none" for value in (cause.observed_value, cause.usual_value))
    return f"the {quantity} is {now}, usually {usual}; {rows}"


def _condition(cause: Cause) -> str:
    return " and ".join(equation(column, value, _LONGEST_VALUE) for column, value in cause.terms.items())


def _percent(part: int, whole: int) -> str:
    """`part` as a percentage of `whole`, in text such as `42%`.

    Below 1% and above 99% it keeps decimals, so that it does not misleadingly read as 0% or 100%.
    """
    percent = 100 * part / whole
    return f"{percent:.0f}%" if 1 <= percent <= 99 else share(float(f"{percent:.2g}") if percent < 1 else percent)
