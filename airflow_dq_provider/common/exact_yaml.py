"""YAML without surprising conversions: `no`, `007`, `12:30` and `2024-01-02` are read as text.

Booleans are only `true` and `false`. Numbers are only those in base ten, such as `7`, `1.5` or `1e3`, and `.inf` and
`.nan`.
"""

import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml
from yaml.constructor import ConstructorError

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.limits import MAX_FILE_BYTES, MAX_FILE_VALUES, MAX_NESTING
from airflow_dq_provider.common.user_files import read_text, too_large

_TAG = "tag:yaml.org,2002:"
_TEXT = _TAG + "str"
_NOT_TEXT = (_TAG + "bool", _TAG + "int", _TAG + "float")
_WHOLE = r"-?(0|[1-9][0-9]*)"
_FRACTION = rf"({_WHOLE}(\.[0-9]*)?|-?\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"
# For each YAML type, the regex that an unquoted value must match to be read as that type, and the characters that such
# a value can start with. PyYAML needs the latter to choose which regexes to try.
_SPELLINGS = {
    "null": (r"~|null|Null|NULL|", [*"~nN", ""]),
    "bool": (r"true|True|TRUE|false|False|FALSE", [*"tTfF"]),
    "merge": (r"<<", ["<"]),
    "int": (_WHOLE, [*"-0123456789"]),
    "float": (_FRACTION, [*"-+.0123456789"]),
}


class YamlMapping(dict[str, Any]):
    """A YAML mapping that remembers its line number, and the text that was written for each value."""

    def __init__(self, node: yaml.MappingNode, loader: "_Loader") -> None:
        self.line: int = node.start_mark.line + 1
        self._nodes = {key.value: value for key, value in node.value}
        for key, value in self._nodes.items():
            self[key] = value.value if _is_text(value) else loader.construct_object(value, deep=True)

    def as_typed(self, key: str) -> Any:
        """The value under `key`, with each number and boolean in it given as the text that was typed in the file.

        This keeps an id that is written 1.10 from becoming 1.1.
        """
        return _reread(self._nodes[key], self[key], lambda node: node.value)

    def as_yaml_1_1(self) -> dict[str, Any]:
        """The mapping with the numbers and booleans of YAML 1.1, as dbt reads it: `yes` is true, and `010` is 8."""
        return {key: _reread(self._nodes[key], self[key], _in_yaml_1_1) for key in self}


def _is_text(node: yaml.Node) -> bool:
    return node.tag == _TEXT and isinstance(node, yaml.ScalarNode)


def _reread(node: yaml.Node, value: Any, read: Callable[[yaml.ScalarNode], Any]) -> Any:
    """A copy of `value` in which `read` has replaced each scalar other than null."""
    if isinstance(value, YamlMapping):
        return {key: _reread(value._nodes[key], item, read) for key, item in value.items()}
    if isinstance(value, list):
        return [_reread(*pair, read) for pair in zip(node.value, value, strict=True)]
    return read(node) if isinstance(node, yaml.ScalarNode) and value is not None else value


def _in_yaml_1_1(node: yaml.ScalarNode) -> Any:
    is_unquoted = not node.style
    if is_unquoted and yaml.resolver.Resolver().resolve(yaml.ScalarNode, node.value, (True, False)) in _NOT_TEXT:
        with suppress(ValueError):  # YAML 1.1's spelling of numbers also covers some text with no digit, such as 0x_.
            return yaml.safe_load(node.value)
    return node.value


class _RepeatedKeyError(ConstructorError):
    pass


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        seen: set[Hashable] = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise ConstructorError(None, None, "a value that starts with { must be in quotes", key.start_mark)
            if key.value in seen:
                raise _RepeatedKeyError(None, None, f"the key {key.value!r} is given twice", key.start_mark)
            seen.add(key.value)
        if "<<" in seen:
            super().flatten_mapping(node)
            node.value = list({key.value: (key, value) for key, value in node.value}.values())


def _mapping(loader: _Loader, node: yaml.MappingNode) -> YamlMapping:
    loader.flatten_mapping(node)
    return YamlMapping(node, loader)


def _fraction(loader: _Loader, node: yaml.ScalarNode) -> Any:
    return exact_json.number(re.sub(r"\.(?=inf|nan)", "", node.value.lower()).replace("nan", "NaN"))


def _unknown_tag(loader: _Loader, node: yaml.Node) -> None:
    raise ConstructorError(None, None, "a value that starts with ! must be in quotes", node.start_mark)


class _Dumper(yaml.CSafeDumper):
    """A YAML writer that quotes any text which `_Loader` or a standard YAML reader would read as another type."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


for _kind, (_spelling, _starts) in _SPELLINGS.items():
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(_TAG + _kind, re.compile(rf"(?:{_spelling})\Z"), _starts)
_Dumper.add_representer(Decimal, lambda dumper, value: dumper.represent_scalar(_TAG + "float", str(value)))
_Loader.add_constructor(_TAG + "map", _mapping)
_Loader.add_constructor(_TAG + "float", _fraction)
_Loader.add_constructor(None, _unknown_tag)


def read_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path), path)


def parse_yaml(text: str, path: Path) -> Any:
    """Parse one YAML document. `path` is used only to name the file in errors.

    An error gives the line's number but never the whole line, which may hold a password.
    """
    try:
        _require_within_limits(text, path)
        documents = [part for part in yaml.load_all(text, _Loader) if part is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = " ".join(filter(None, (error.problem, error.context)))
        remedy = "Indent with spaces, and put text with symbols in 'quotes'"
        if isinstance(error, _RepeatedKeyError):
            remedy = "Put what is under both into one"
        if no_break_lines := [number for number, line in enumerate(text.splitlines(), 1) if "\xa0" in line]:
            remedy += f". Line {no_break_lines[0]} has a no-break space, which is not a space to YAML"
        raise UsageError(f"{path}{place}: not valid YAML: {problem}. {remedy}.") from None
    except (yaml.YAMLError, ValueError, ArithmeticError, KeyError, RecursionError):
        raise UsageError(
            f"{path}: not valid YAML. Remove any control character or !!tag, and save it as UTF-8."
        ) from None
    if len(documents) > 1:
        raise UsageError(f"{path} holds {len(documents)} YAML documents. Remove the `---` between them.")
    return documents[0] if documents else None


def _require_within_limits(text: str, path: Path) -> None:
    """Refuse YAML that is nested too deeply, or that would be too large with its aliases expanded.

    The check reads the parser's events before any node is built, because deep nesting overflows the stack of PyYAML's C
    code.
    """
    values = characters = 0
    open_collections: list[tuple[str | None, int, int]] = []
    anchor_sizes: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            size = anchor_sizes[event.anchor] = 1, len(event.value)
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _, _ in open_collections):
                raise UsageError(f"{path}: the alias *{event.anchor} is inside its own anchor. Remove it.")
            size = anchor_sizes.get(event.anchor, (0, 0))
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values, characters))
            size = 1, 0
            if len(open_collections) > MAX_NESTING:
                raise too_large(path, f"is nested more than {MAX_NESTING} deep", "Flatten it")
        else:
            if isinstance(event, yaml.CollectionEndEvent):
                anchor, earlier_values, earlier_characters = open_collections.pop()
                anchor_sizes[anchor] = values - earlier_values, characters - earlier_characters
            continue
        values, characters = values + size[0], characters + size[1]
        if values > MAX_FILE_VALUES or characters > MAX_FILE_BYTES:
            most = f"{MAX_FILE_VALUES:,} values or {MAX_FILE_BYTES >> 20} MiB"
            raise too_large(path, f"holds more than {most} with its aliases written out")


def yaml_text(document: Any) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
