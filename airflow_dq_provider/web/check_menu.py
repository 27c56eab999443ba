"""The menu from which a user picks the check for a rule. Common checks come first, with titles in plain words."""

from dataclasses import dataclass

from airflow_dq_provider.checks.descriptions import descriptions
from airflow_dq_provider.reports.wording import check_name

# The checks that the menu lists first, under "Common". Each has a title in plain words, and further words by which the
# search box finds it.
_COMMON = {
    "expect_column_values_to_not_be_null": ("No missing values", "required mandatory empty blank complete nulls"),
    "expect_column_values_to_be_unique": ("No duplicate values", "duplicates primary key"),
    "expect_column_values_to_be_between": ("Values are in a range", "minimum maximum positive negative limits"),
    "expect_column_values_to_be_in_set": ("Values are from a list", "allowed accepted valid enum category"),
    "expect_column_values_to_match_regex": ("Text matches a pattern", "format email regexp"),
    "expect_column_value_lengths_to_be_between": ("Text has the right length", "long short"),
    "expect_compound_columns_to_be_unique": ("No duplicate rows, by several columns", "duplicates primary key"),
    "expect_column_values_to_exist_in_table": ("Values exist in another table", "foreign key reference orphans join"),
    "expect_table_row_count_to_be_between": ("The number of rows is in a range", "size empty"),
    "expect_metric_to_follow_trend": ("A number is near its usual level", "anomaly drift volume history row count"),
    "expect_column_to_be_fresh": ("The data is recent", "freshness stale late timely"),
    "expect_rows_to_satisfy": ("Each row meets an SQL condition", "custom"),
}


@dataclass(frozen=True)
class OfferedCheck:
    name: str
    title: str
    meaning: str


def check_menu(search: str = "") -> dict[str, list[OfferedCheck]]:
    """The checks that a user can choose for a new rule, grouped under the menu's headings.

    The heading "Common" comes first, and every other check is under the name of its family. If `search` is given, a
    check is listed only if each search word occurs in its name, title, family, description or extra search words.
    """
    places = {name: place for place, name in enumerate(_COMMON)}
    menu: dict[str, list[OfferedCheck]] = {}
    for check in sorted(descriptions(), key=lambda check: places.get(check.name, len(places))):
        title, other_words = _COMMON.get(check.name, (check_name(check.name).capitalize(), ""))
        text = f"{title} {other_words} {check.name} {check.family} {check.meaning}".lower()
        if all(word in text for word in search.lower().split()):
            heading = "Common" if check.name in _COMMON else check.family.capitalize()
            menu.setdefault(heading, []).append(OfferedCheck(check.name, title, check.meaning))
    return menu
