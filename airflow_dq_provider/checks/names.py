"""Guesses about a column from its name or the look of its values, such as whether it holds personal data."""

import re
from collections.abc import Iterable

_PERSONAL = """
    name firstname lastname fullname surname forename nickname username email mail phone telephone tel mobile fax
    address addr street zip zipcode postcode postal ssn sin nino passport license licence iban card pan cvv pin ip
    birth birthday birthdate dob born salary wage income password passwd pwd secret token credential apikey
    gender sex race ethnicity religion diagnosis disease medication lat latitude lon lng longitude comment note notes
    login handle
"""
_PEOPLE = """
    user customer client person people patient employee owner author contact member manager agent driver passenger
    student teacher doctor recipient sender assignee buyer seller by who rep
"""
_CATEGORIES = "type kind status state class category tier segment group level flag code priority country role"
_IDENTIFIERS = "id key uuid guid pk sk no nr num number"
_CALENDAR = {"month": (1, 12), "day": (1, 31), "hour": (0, 24), "minute": (0, 59), "quarter": (1, 4), "week": (0, 53)}
_LOOKS_PERSONAL = re.compile(
    # The first line of this regex finds an email, web or IP address, or a long number such as a phone number. The
    # second finds a street address or an access token.
    r"@|://|(\d\W{0,2}){7}|\d+\.\d+\.\d+\.\d+"
    r"|\d+ [^\W\d]{2,} [^\W\d]{2}|(?=\S*\d)\S{20}"
)
_LONGEST_CATEGORY = 40


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]


def is_category(name: str) -> bool:
    return words(name)[-1] in _CATEGORIES.split()


def is_identifier(name: str) -> bool:
    return words(name)[-1] in _IDENTIFIERS.split()


def is_personal(name: str) -> bool:
    """Whether a column's name suggests personal data: `customer` and `card_number` do, and `card_type` does not."""
    *_, last = found = words(name)
    if is_category(name) and last != "code":
        return False
    return last in _PEOPLE.split() or not set(_PERSONAL.split()).isdisjoint(found)


def is_about_people(name: str) -> bool:
    return not is_category(name) and not set(_PEOPLE.split()).isdisjoint(words(name))


def look_personal(values: Iterable[object]) -> bool:
    return any(
        len(text) > _LONGEST_CATEGORY or _LOOKS_PERSONAL.search(text) or _is_a_full_name(text)
        for text in map(str, values)
    )


def _is_a_full_name(text: str) -> bool:
    return sum(word.istitle() for word in text.split()) > 1


def calendar_range(name: str) -> tuple[int, int] | None:
    """The range that a column's name suggests for its values, such as (1, 12) for `month`, or None."""
    found = words(name)
    return _CALENDAR.get(found[0] if "of" in found else found[-1])


def moves_with_time(name: str) -> bool:
    """Whether a column's name suggests values that advance from run to run, as `created_at` and `year` do."""
    return not {"year", "yr", "date", "dt", "ds", "ts", "timestamp", "epoch", "at", "version"}.isdisjoint(words(name))


def marks_arrival(name: str) -> bool:
    """Whether a column's name suggests the time at which a row arrived, as `loaded_at` does."""
    return any(
        word.startswith(("updat", "modif", "load", "ingest", "creat", "insert", "event")) for word in words(name)
    )
