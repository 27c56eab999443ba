"""Finding foreign keys among the tables that `dqctl suggest` has measured."""

from collections.abc import Iterator, Sequence

from airflow_dq_provider.checks import names
from airflow_dq_provider.checks.catalogue.keys import lookup
from airflow_dq_provider.checks.measures.kinds import Asking, Count, Orphans, RowMeasure, together
from airflow_dq_provider.checks.sql.columns import Kind
from airflow_dq_provider.checks.sql.elements import on_any_element
from airflow_dq_provider.checks.sql.tree import present
from airflow_dq_provider.checks.suggesting.columns import ColumnProfile
from airflow_dq_provider.checks.suggesting.profile import NEARLY_ALL, Profile, Reference

# A foreign key is suggested only if at most this share of the column's values is missing from the other table.
_MOST_ORPHANS = 0.05
_MOST_TRIED = 20  # At most this many possible foreign keys are tested for each table, because each test costs a join.
_KINDS_OF_KEYS = {Kind.INTEGER, Kind.TEXT}


def references_of(profile: Profile, others: Sequence[Profile]) -> Asking[list[Reference]]:
    """Find the columns whose values are nearly all in a key of another table, with at most one match for a column."""
    pairs = [
        (column, other, target)
        for other in others
        for target in _targets(other)
        for column in profile.columns
        if _may_refer(profile, column, other, target)
    ]
    pairs.sort(key=lambda pair: not _is_named_after(*pair))
    tried = yield from together(_tried(profile, *pair) for pair in pairs[:_MOST_TRIED])
    best: dict[str, Reference] = {}
    for each in sorted(tried, key=lambda each: sum(each.orphans)):
        if sum(each.orphans) <= _MOST_ORPHANS * each.column.values:
            best.setdefault(each.column.name, each)
    return [*best.values()]


def _targets(other: Profile) -> Iterator[ColumnProfile]:
    """The columns of a table that a foreign key could point to.

    These are its single-column keys, and its first column if that has no nulls and few duplicates, as in a code list.
    """
    for place, column in enumerate(other.columns):
        is_list = place == 0 and not column.nulls and column.distinct >= NEARLY_ALL * other.rows
        if is_list or _is_a_key(other, column):
            yield column


def _is_a_key(profile: Profile, column: ColumnProfile) -> bool:
    return any(key.columns == (column.name,) for key in profile.keys)


def _may_refer(profile: Profile, column: ColumnProfile, other: Profile, target: ColumnProfile) -> bool:
    if not column.values or column.holds_moments or not {column.column.kind, target.column.kind} <= _KINDS_OF_KEYS:
        return False
    if _is_a_key(profile, column):
        # Two tables that both have one row for each order hold the same ids, so the values cannot show which table
        # refers to which. So a column that is its own table's key is taken for a foreign key only if it is named after
        # the other table.
        return _names_the_table(column, other)
    if _is_named_after(column, other, target):
        return True
    # If the names do not suggest a foreign key, only text that is not all digits is tested. Small numbers, such as
    # quantities, would be found among any table's ids by chance.
    are_texts = column.column.kind is target.column.kind is Kind.TEXT and column.unmatched["digits"] > 0
    fits = target.shortest <= column.shortest and column.longest <= target.longest
    return are_texts and fits and 1 < column.distinct <= target.distinct / NEARLY_ALL


def _is_named_after(column: ColumnProfile, other: Profile, target: ColumnProfile) -> bool:
    """Whether a column's name suggests that it refers to the column `target` of another table.

    For example, `billing_customer_id` ends with the target's name `customer_id`, or names the table `customers`.
    """
    ours, theirs = names.words(column.name), names.words(target.name)
    is_bare_id = len(theirs) == 1 and names.is_identifier(target.name)
    return (not is_bare_id and ours[-len(theirs) :] == theirs) or _names_the_table(column, other)


def _names_the_table(column: ColumnProfile, other: Profile) -> bool:
    """Whether the column is named like `customer` or `customer_id`, for a table such as `crm.customers`."""
    ours = names.words(column.name)
    subject = ours[-2] if len(ours) > 1 and (names.is_identifier(column.name) or ours[-1] == "code") else ours[-1]
    plurals = (subject, f"{subject}s", f"{subject}es", f"{subject[:-1]}ies")
    return names.words(other.table.name)[-1] in plurals


def _tried(profile: Profile, column: ColumnProfile, other: Profile, target: ColumnProfile) -> Asking[Reference]:
    whole = profile.table.whole(other.table.name)
    orphans: RowMeasure = Orphans(present(column.column), lookup([column.column], whole, [whole.column(target.name)]))
    (counts,) = yield from profile.in_each_part(
        [Count(on_any_element(orphans.flag)) if column.is_in_array else orphans]
    )
    return Reference(column, other.table.name, target, counts[-len(column.parts) :])
