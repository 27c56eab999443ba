"""The base classes of the listeners that write to people, and their sandboxed Jinja templates.

Every value is escaped for its destination: HTML, plain text, chat or Markdown.
"""

import re
import sys
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from jinja2 import (
    ChainableUndefined,
    ChoiceLoader,
    FileSystemLoader,
    FunctionLoader,
    PackageLoader,
    PrefixLoader,
    TemplateNotFound,
    TemplateSyntaxError,
    pass_context,
)
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import missing
from markupsafe import Markup

from airflow_dq_provider.listeners.base import LISTENER_ERROR, Event, Listener, ListenerError
from airflow_dq_provider.listeners.view import cut, link, template_values, with_fewer_rules
from airflow_dq_provider.reports.console import printable
from airflow_dq_provider.settings.listeners import CODE_ARCHIVE, TEMPLATES_FOLDER, MessageEntry
from airflow_dq_provider.settings.settings import Settings

Dialect = Literal["html", "text", "chat", "markdown"]

_INVISIBLE = "\u200b"
# Matches the start of a chat mention, such as @all, Slack's <!here> or Teams' <at>, but not the @ of a mail address. An
# invisible character is put after it, so that text from a rule or the data cannot ping anyone.
_MENTION = re.compile(r"(?<![^\W_])@(?=\w)|<(?=[!@#]|/?at>)", re.IGNORECASE)
_MARKDOWN = re.compile(r"[\\`*\[\]<>#|~&$]|(?<![^\W_])_|_(?![^\W_])")

_RULES_SHOWN = (10, 5, 3, 2, 1, 0)


def _text(value: Any) -> str:
    return printable(str(value))


def _chat(value: Any) -> str:
    return _MENTION.sub(rf"\g<0>{_INVISIBLE}", _text(value))


def _markdown(value: Any) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _chat(value))


def _code(value: Any) -> Markup:
    """The value as a Markdown code span, inside which no character needs a backslash."""
    text = _chat(value)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return Markup(f"{fence} {text} {fence}" if "`" in text else f"`{text}`")


_ESCAPES: dict[Dialect, Callable[[Any], str]] = {
    "html": Markup.escape,
    "text": _text,
    "chat": _chat,
    "markdown": _markdown,
}


class _Undefined(ChainableUndefined):
    """Renders a missing item or attribute, such as `rules[1]` when there is one rule, as blank.

    An unknown variable is still an error.
    """

    __slots__ = ()

    def __str__(self) -> str:
        is_unknown_name = self._undefined_obj is missing and self._undefined_name
        if is_unknown_name or self._undefined_exception is SecurityError:
            self._fail_with_undefined_error()
        return ""


class Renderer:
    """Renders the user's template, or the default one if the user's fails, so that the alert is still sent.

    Call `raise_mistakes` after sending, to report the templates that failed.
    """

    def __init__(self, folder: Path) -> None:
        built_in = PrefixLoader({"default": PackageLoader(__package__)})
        from_user = FileSystemLoader(folder / TEMPLATES_FOLDER, encoding="utf-8-sig")
        loader = ChoiceLoader([built_in, FunctionLoader(_shipped_template), from_user])
        self._environments = {dialect: _environment(loader, escape) for dialect, escape in _ESCAPES.items()}
        self._mistakes: dict[str, None] = {}

    def render(self, dialect: Dialect, user_template: str | None, default: str, values: Mapping[str, Any]) -> str:
        """Render `user_template`, which is a template's text or its file's name.

        If there is none, or it fails, the built-in template named `default` is rendered instead.
        """
        environment = self._environments[dialect]
        if user_template:
            name = user_template.removeprefix("./") if re.fullmatch(r"[\w./-]+\.\w+", user_template) else None
            try:
                file = name and name.removeprefix(f"{TEMPLATES_FOLDER}/")
                template = environment.get_template(file) if file else environment.from_string(user_template)
                return template.render(values).strip()
            except Exception as error:
                self._mistakes[f"{f'template {name}' if name else 'an inline template'}: {_explained(error)}"] = None
        return environment.get_template(f"default/{default}").render(values).strip()

    def raise_mistakes(self) -> None:
        mistakes, self._mistakes = self._mistakes, {}
        if mistakes:
            raise ListenerError(f"{'; '.join(mistakes)}. The default template was sent instead", was_sent=True)


def _environment(loader: ChoiceLoader, escape: Callable[[Any], str]) -> ImmutableSandboxedEnvironment:
    # Without `pass_context`, Jinja would escape a template's constants as HTML before `finalize` sees them.
    @pass_context
    def finalize(_: Any, value: Any) -> Markup:
        return value if isinstance(value, Markup) else Markup(escape("" if value is None else value))

    environment = ImmutableSandboxedEnvironment(
        loader=loader, autoescape=True, finalize=finalize, undefined=_Undefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "code": _code,
        "number": lambda value: "" if value is None else f"{value:,}",
        # The template filter `address` is for URLs. In Markdown it writes `<URL>`, because escaping a URL with
        # backslashes would break the link.
        "address": lambda url: Markup(f"<{link(url)}>") if escape is _markdown and link(url) else url,
    }
    return environment


def _shipped_template(name: str) -> str | None:
    """The text of the user's template `name` from the zip of code that an operator ships with the Spark job.

    The result is None if there is no such zip, or the template is not in it.
    """
    for archive in (each for each in sys.path if each.endswith(CODE_ARCHIVE) and zipfile.is_zipfile(each)):
        with zipfile.ZipFile(archive) as files:
            if (path := f"{TEMPLATES_FOLDER}/{name}") in files.namelist():
                return files.read(path).decode("utf-8-sig")
    return None


def _explained(error: Exception) -> str:
    if isinstance(error, TemplateNotFound):
        return f"found no {error.name}; put it in the folder {TEMPLATES_FOLDER} beside the settings file"
    if isinstance(error, TemplateSyntaxError):
        return f"line {error.lineno}: {error.message}"
    return f"{type(error).__name__}: {error}"


class TemplatedListener(Listener):
    def __init__(self, entry: MessageEntry, settings: Settings) -> None:
        super().__init__(entry, settings)
        self.renderer = Renderer(entry.folder)

    @property
    def shows_listener_errors(self) -> bool:
        return not self.entry.template


class ChatListener(TemplatedListener):
    takes_one_address = True

    def fitted(self, event: Event, dialect: Dialect, default: str, length: int) -> tuple[str, dict[str, Any]]:
        """Render a message of at most `length` characters. Returns it, and the variables of its template.

        The message lists up to ten rules, and fewer if it would be too long. If it is too long even with none, it is
        cut.
        """
        user_template = None if event.name == LISTENER_ERROR else self.entry.template
        values = template_values(event, self.settings, _RULES_SHOWN[0])
        for most in _RULES_SHOWN:
            values = with_fewer_rules(values, most)
            if len(text := self.renderer.render(dialect, user_template, default, values)) <= length:
                break
        return cut(text, length), values
