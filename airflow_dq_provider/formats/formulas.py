"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula."""

import re


def defused(text: str) -> str:
    """A spreadsheet skips the padding before a formula."""
    return f"'{text}" if re.match(r"(?:'*|\s*)[=+\-@]", text) else text


def restored(text: str) -> str:
    return text[1:] if re.match(r"'+[=+\-@]", text) else text
