"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula."""

import re


def defused(text: str) -> str:
    return f"'{text}" if re.match(r"'*[=+\-@]", text) else text


def restored(text: str) -> str:
    return text[1:] if re.match(r"'+[=+\-@]", text) else text
