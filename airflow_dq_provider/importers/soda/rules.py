"""Turning one SodaCL check into rules.

The check's first line decides which converter is used. Each rule then gets its table, description and tags here.
"""

import re
from collections.abc import Callable, Iterator, Mapping

from airflow_dq_provider.importers.conversion import Conversion, Unsupported
from airflow_dq_provider.importers.plain_queries import first_table
from airflow_dq_provider.importers.soda import failed_rows, freshness, groups, metrics, other_tables, schemas, templates
from airflow_dq_provider.importers.soda.check import SAMPLE_KEYS, Draft, SodaCheck

_Converter = Callable[[SodaCheck, re.Match[str]], Iterator[Draft]]

# These kinds of Soda check can have their own SQL query, so they may also be listed under a bare `checks:`, which names
# no dataset.
_WITH_A_QUERY = (failed_rows.failed_rows_check, metrics.metric_check)
_KINDS: dict[re.Pattern[str], _Converter] = {
    re.compile("failed rows"): failed_rows.failed_rows_check,
    re.compile("schema"): schemas.schema_check,
    re.compile("group evolution"): groups.group_evolution_check,
    freshness.FRESHNESS_LINE: freshness.freshness_check,
    other_tables.REFERENCE_LINE: other_tables.reference_check,
    other_tables.SAME_ROW_COUNT_LINE: other_tables.same_row_count_check,
    metrics.METRIC_LINE: metrics.metric_check,
}
_LONGEST_LINE = 5000


def add_rules(conversion: Conversion, check: SodaCheck, rule_id: str) -> None:
    with conversion.converting(check.origin, rule_id, check.table):
        description = check.with_values(str(check.config.get("name") or check.line))
        if keys := [key for key in SAMPLE_KEYS if key in check.config]:
            check.file.note(f"`{keys[0]}` is not imported; the setting `samples` applies to all rules")
        for draft in _drafts(check):
            conversion.add(
                check.origin,
                rule_id=f"{rule_id}.{draft.part}" if draft.part else rule_id,
                table_name=check.table or _table_of_query(check, draft),
                column_name=draft.column,
                expectation_type=draft.check,
                kwargs={key: templates.with_run_placeholders(value) for key, value in draft.kwargs.items()},
                severity=draft.severity,
                scope=draft.scope,
                description=description.replace(templates.EACH_DATASET, "the dataset"),
                tags=[f"suite:{check.file.path.stem}", *_attribute_tags(check)],
            )


def _drafts(check: SodaCheck) -> Iterator[Draft]:
    if check.mistake:
        raise Unsupported(check.mistake)
    if len(line := check.with_values(check.line)) > _LONGEST_LINE:
        raise Unsupported(f"its line is longer than {_LONGEST_LINE:,} characters; shorten it")
    if check.group:
        return groups.grouped_check(check, check.group)
    if line == "group by":
        raise Unsupported("it needs `query`, `fields` and a list of `checks`")
    for pattern, converter in _KINDS.items():
        if found := pattern.fullmatch(line):
            if check.table is None and converter not in _WITH_A_QUERY:
                raise Unsupported("it needs a dataset; move it under `checks for DATASET`")
            return converter(check, found)
    raise Unsupported(f"{line!r} is not a SodaCL check; write one such as `missing_count(email) = 0`")


def _attribute_tags(check: SodaCheck) -> Iterator[str]:
    """Turn a Soda check's `attributes` into the rule's tags, each written as `key:value`.

    If the check and its section both set an attribute, the section's value is used, as it is in Soda.
    """
    attributes: dict[str, object] = {}
    for given in (
        check.group and check.group.config.get("attributes"),
        check.config.get("attributes"),
        check.attributes,
    ):
        attributes |= given if isinstance(given, Mapping) else {}
    for key, value in attributes.items():
        for each in value if isinstance(value, list) else [value]:
            yield check.with_values(f"{key}:{each}")


def _table_of_query(check: SodaCheck, draft: Draft) -> str:
    """Choose the `table_name` for a Soda check that is under a bare `checks:`, and so has no dataset.

    A query that became a built-in check uses its own table. Any other uses `--table`, or else the first table it reads.
    """
    query = draft.kwargs.get("query") or draft.kwargs.get("unexpected_rows_query")
    name = draft.query.table if draft.query else check.file.options.table or first_table(str(query))
    if not name:
        raise Unsupported("its query names no table under which to keep the rule; pass --table NAME")
    return templates.without_stand_ins(name)
