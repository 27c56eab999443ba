"""Matching the names of Spark SQL types, where one type can be spelled in many ways."""

import re

_WORDS = {"integer": "int", "long": "bigint", "short": "smallint", "byte": "tinyint", "real": "float"}
_WORDS |= {"numeric": "decimal", "dec": "decimal", "timestamp_ltz": "timestamp", "character": "char"}
# Patterns that are replaced in this order, to bring a type's name into the form that Spark prints.
_SPELLINGS = {
    r" not null\b| comment '[^']*'| collate utf8_binary\b": "",
    r"\btimestamp without time zone": "timestamp_ntz",
    r"\btimestamp with local time zone": "timestamp",
    r" without time zone": "",
    r" ?([<>(),:]) ?": r"\1",
    r"\b(decimal|dec|numeric)\((\d+)\)": r"decimal(\2,0)",
    r"`([^`]*)`[: ]": r"\1:",
    # In a struct, a space may stand for the colon after a field's name: `struct<a int>` becomes `struct<a:int>`.
    r"(?<=[<,])(\w+) (?!(?:collate|year|month|day|hour|minute|second)\b)": r"\1:",
}


def is_named(name: str, actual: str) -> bool:
    """Whether the type name that a rule gives, `name`, means the column's type `actual`.

    A name without parameters, such as `decimal`, `array` or `interval`, matches every type of that kind.
    """
    found = _canonical(actual)
    return _canonical(name) in (found, re.split("[(< ]", found)[0])


def _canonical(type_name: str) -> str:
    text = " ".join(type_name.lower().split())
    for pattern, printed in _SPELLINGS.items():
        text = re.sub(pattern, printed, text)
    return re.sub(r"\w+\b(?!:)", lambda word: _WORDS.get(word[0], word[0]), text)
