"""SodaCL's named formats, as Java regular expressions that accept the same text as Soda Core 3.5 does."""

_SIGNS = {"": "[-+]?", "positive ": r"\+?", "negative ": "-"}
_DECIMAL_MARKS = {"": "[.,]", " point": r"\.", " comma": ","}
_CURRENCY = " *(?:[A-Z]{3}|[a-z]{3})"

_DAY, _MONTH, _YEAR = r"(?:[12]\d|3[01]|0?[1-9])", "(?:1[0-2]|0?[1-9])", r"(?:[12]\d)?\d{2}"
_HOURS = {"24h": r"(?:2[0-3]|[01]?\d)", "12h": r"(?:1[0-2]|0?\d)"}
_UNDER_60 = r"[0-5]?\d"
_FRACTION = r"(?:[.,]\d+)?"
_ISO_DAY = r"[12]\d{3}-?(?:(?:1[0-2]|0[1-9])-?(?:[12]\d|3[01]|0[1-9])|[0-3]\d{2}|W[0-5]\d(?:-?[1-7])?)"
_ISO_TIME = rf"{_HOURS['24h']}(?::?[0-5]\d(?::?[0-5]\d{_FRACTION})?)?(?:Z|[-+]{_HOURS['24h']}:?[0-5]\d)?"

_HEX = "[0-9A-Fa-f]"
_GROUP = f"{_HEX}{{1,4}}"
_OCTET = r"(?:[01]?\d?\d|2[0-4]\d|25[0-5])"
_DOTTED = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_IPV6_FORMS = [
    f"{_GROUP}(?::{_GROUP}){{7}}",
    # In an IPv6 address, `::` replaces one or more of the eight groups, so at most seven are written out.
    f"(?:{_GROUP}(?::{_GROUP}){{0,6}})?::",
    f":(?::{_GROUP}){{1,7}}",
    *(f"(?:{_GROUP}:){{{before}}}(?::{_GROUP}){{1,{7 - before}}}" for before in range(1, 7)),
    f"fe80:(?::{_HEX}{{0,4}}){{0,4}}%[0-9A-Za-z]+",
    f"(?:::(?:ffff:(?:0{{1,4}}:)?)?|(?:{_GROUP}:){{1,4}}:){_DOTTED}",
]
_MAILBOX = r"-.%\w\xc0-\u0233"


def _numbers() -> dict[str, str]:
    """The regexes for Soda's number formats, such as `integer`, `positive decimal point` and `money`."""
    formats = {}
    for sign_name, sign in _SIGNS.items():
        # Soda's negative formats, such as `negative integer`, also accept a zero with no minus sign.
        zero = sign_name == "negative "
        formats[f"{sign_name}integer"] = rf"{sign} *\d+" + "|0+" * zero
        for mark_name, mark in _DECIMAL_MARKS.items():
            number = rf"(?:{sign} *(?:\d*{mark})?\d+" + f"|(?:0*{mark})?0+" * zero + ")"
            formats[f"{sign_name}decimal{mark_name}"] = number
            formats[f"{sign_name}percentage{mark_name}"] = f"{number} *%"
    return formats | {
        "money": formats["decimal"] + _CURRENCY,
        # Soda accepts any character as the decimal point in its format `money point`, so this regex does too.
        "money point": r"[-+]? *\d{1,3}(?:,\d{3})*(?:[^\n]\d+)?" + _CURRENCY,
        "money comma": r"[-+]? *\d{1,3}(?:\.\d{3})*(?:,\d+)?" + _CURRENCY,
    }


def _dates_and_times() -> dict[str, str]:
    formats = {
        "date us": "[-./]".join([_MONTH, _DAY, _YEAR]),
        "date eu": "[-./]".join([_DAY, _MONTH, _YEAR]),
        "date inverse": "[-./]".join([_YEAR, _MONTH, _DAY]),
        "date iso 8601": f"{_ISO_DAY}(?:[T ]{_ISO_TIME})?",
    }
    for clock, hour in _HOURS.items():
        minutes, seconds = f"{hour}:{_UNDER_60}", f":{_UNDER_60}{_FRACTION}"
        formats[f"time {clock} nosec"] = minutes
        formats[f"time {clock}"] = f"{minutes}(?:{seconds})?"
        formats[f"timestamp {clock}"] = minutes + seconds
    return formats


_WITHOUT_SPACES = {
    "uuid": f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
    **dict.fromkeys(["ip address", "ipv4 address"], r"\d{1,3}(?:\.\d{1,3}){3}"),
    "ipv6 address": "|".join(_IPV6_FORMS),
    "email": rf"[{_MAILBOX}+]+@[{_MAILBOX}]+\.[A-Za-z]{{2,4}}",
    "phone number": r"(?:(?:\+\d\d?\s)?\(?\d{3}\)?[-.\s])?\d{3}[-.\s]\d{4}",
}

NUMERIC_FORMATS = _numbers()
FORMATS = {
    **{name: rf"^ *(?:{body}) *\z" for name, body in (NUMERIC_FORMATS | _dates_and_times()).items()},
    **{name: rf"^(?:{body})\z" for name, body in _WITHOUT_SPACES.items()},
    # Soda's regex for card numbers puts `^` only on its first alternative and `$` only on its last, so it accepts other
    # text around a number. This regex does the same, to give Soda's verdicts.
    "credit card number": r"^\d{14}|\d{15}|\d{4}(?:-\d{4}){3}|\d{4}(?: \d{4}){3}\z",
}
