"""Reading the sections of a SodaCL file, and turning each of their checks into rules."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from airflow_dq_provider.common.exact_yaml import YamlMapping
from airflow_dq_provider.common.limits import require_few_enough_rules
from airflow_dq_provider.importers.conversion import Conversion, ImportOptions, Unsupported
from airflow_dq_provider.importers.soda import templates
from airflow_dq_provider.importers.soda.check import SodaCheck, SodaFile, require_known, require_mapping, require_texts
from airflow_dq_provider.importers.soda.names import NAME, unquoted
from airflow_dq_provider.importers.soda.rule_ids import id_of
from airflow_dq_provider.importers.soda.rules import add_rules
from airflow_dq_provider.rules.rule_sets import set_covers
from airflow_dq_provider.rules.rulebook import id_on_table

_CHECKS_FOR = re.compile(rf"checks for\s+({NAME})(?:\s+\[([^\]]+)\])?")
_FILTER = re.compile(rf"filter\s+({NAME})\s+\[([^\]]+)\]")
_CONFIGURATIONS = re.compile(rf"configurations for\s+({NAME})")
_FOR_EACH = re.compile(r"for each (?:dataset|table)\s+(\w+)")
_SETTINGS = re.compile(r"variables$|filter |configurations for ")
_ONLY_FOR_SODA_CLOUD = re.compile(r"(?:discover|sample) (?:datasets|tables)|profile columns")
_CONNECTION = re.compile(r"data_source |soda_cloud$")
_REFUSED_SECTIONS = {
    "for each column": "Soda Core does not run `for each column` either; write a check for each column",
    "reconciliation": "reconciliation is not part of Soda Core; use expect_table_rows_to_match_other_table",
    "automated monitoring": "automated monitoring has no rule of the same meaning; set `monitor: true` for the tables",
}
_SECTION_STARTS = ("checks for ", "filter ", "configurations for ", "for each ", *_REFUSED_SECTIONS)


def recognises(document: Mapping[Any, Any]) -> bool:
    headers = [*map(str, document)]
    if headers == ["variables"] or any(
        each.startswith(_SECTION_STARTS) or _ONLY_FOR_SODA_CLOUD.match(each) or _CONNECTION.match(each)
        for each in headers
    ):
        return True
    # The files of SparkDQ, another tool that can be imported, also have a top-level `checks`. There each item has
    # several keys. A Soda check is a single key with a mapping under it.
    items = document.get("checks")
    is_list = isinstance(items, list) and document.keys() <= {"checks", "variables"}
    return is_list and any(
        isinstance(item, Mapping) and len(item) == 1 and isinstance(next(iter(item.values())), Mapping)
        for item in items or ()
    )


def convert(document: Mapping[Any, Any], origin: str, options: ImportOptions) -> Conversion:
    conversion = Conversion()
    file = SodaFile(Path(origin), options, dict(options.variables), notes=conversion.notes)
    shared = options.gathered(_files_of_settings)
    if origin in shared:
        file.note("its variables, filters and configurations apply to the checks that are imported with it")
    else:
        for other in shared:
            # Another imported file holds shared variables, filters and configurations, and is read here only to record
            # them in `file`. Its errors are discarded, because they are reported when that file itself is converted.
            _read_sections(replace(file, path=Path(other), notes=[]), options.documents[other], Conversion())
    borrowed = {table for table, _ in file.configurations}
    checks = _read_sections(file, document, conversion)
    configured = sorted({table for table, _ in file.configurations})
    identified = [*_with_overrides(checks, configured)]
    for check, rule_id in identified:
        add_rules(conversion, check, rule_id)
    for table in sorted({*configured} - borrowed - {check.table for check, _ in identified}):
        if origin not in shared:
            with conversion.converting(origin, f"section configurations for {table}", table):
                raise Unsupported(
                    "no check of this file names the dataset; move the section to the checks' file, or to a file that "
                    "has no checks and is imported with them"
                )
    if checks and any(header.startswith("configurations for") for header in document):
        file.note("its `configurations for` apply to no other file")
    if origin not in shared and _has_only_settings(document):
        file.note("it has no check; import it together with the checks that use it")
    conversion.notes[:] = dict.fromkeys(conversion.notes)
    return conversion


def _files_of_settings(options: ImportOptions) -> list[str]:
    """The paths of the imported Soda files that hold only variables, filters and configurations, and no checks.

    As in a Soda scan, their settings apply to the checks of the other files. The list is empty if no file has checks.
    Settings in a file that also has checks apply to that file alone, because a team that imports a whole folder may
    have scanned each file by itself.
    """
    if not any(header.startswith(("checks", "for each ")) for each in options.documents.values() for header in each):
        return []
    return [origin for origin, document in options.documents.items() if _has_only_settings(document)]


def _has_only_settings(document: Mapping[Any, Any]) -> bool:
    return bool(document) and all(map(_SETTINGS.match, document))


def _read_sections(file: SodaFile, document: Mapping[Any, Any], conversion: Conversion) -> list[SodaCheck]:
    """Read all the sections of a SodaCL file, and return their checks.

    Variables, filters and configurations are recorded in `file`. An unsupported section is added to `conversion` as an
    invalid rule.
    """
    checks: list[SodaCheck] = []
    # The section `variables` is read first, because the other sections' headers may use variables. The order of the
    # rest does not matter, as filters and configurations are used only after the whole file is read.
    for header in sorted(document, key=lambda header: header != "variables"):
        with conversion.converting(str(file.path), f"section {header}", None):
            is_yaml_variables = header == "variables" and isinstance(document, YamlMapping)
            content = document.as_typed(header) if is_yaml_variables else document[header]  # type: ignore[attr-defined]
            for check in _read_section(file, templates.with_values(header, file.variables).strip(), content):
                checks.append(check)
                require_few_enough_rules(len(checks), str(file.path))
    return checks


def _with_overrides(checks: Iterable[SodaCheck], configured: list[str]) -> Iterator[tuple[SodaCheck, str]]:
    """Yield each Soda check with its id, plus a copy for each table that needs its own version of the check.

    A `for each dataset` with wildcards becomes a rule set, which gives all its tables the same rules. But a table in
    `configured` has its own `configurations for` section, such as its own valid values. So it gets a copy of each
    check, under the id that overrides the rule set's rule for that table.
    """
    for check in checks:
        rule_id = id_of(check)
        yield check, rule_id
        for table in configured:
            if (check.table or "").startswith("@") and set_covers(str(check.table)[1:], table):
                yield replace(check, table=table), id_on_table(table, rule_id)


def _read_section(file: SodaFile, header: str, content: Any) -> Iterator[SodaCheck]:
    """Yield the checks in one section of a SodaCL file. A section of settings is recorded in `file` instead."""
    section = SodaCheck(file, f"{file.path}, {header}", "", {}, None)
    if found := _CHECKS_FOR.fullmatch(header):
        yield from _listed_checks(replace(section, table=unquoted(found[1]), filter_name=found[2]), content)
    elif header == "checks":
        yield from _listed_checks(section, content)
    elif found := _FOR_EACH.fullmatch(header):
        require_known(require_mapping(content, header), ["datasets", "tables", "checks"])
        for table in _datasets(section, content.get("datasets", content.get("tables"))):
            alias = {found[1]: templates.EACH_DATASET if table.startswith("@") else table}
            yield from _listed_checks(replace(section, table=table, aliases=alias), content.get("checks"))
    elif found := _FILTER.fullmatch(header):
        require_known(require_mapping(content, header), ["where"])
        file.filters[unquoted(found[1]), found[2]] = content["where"]
    elif found := _CONFIGURATIONS.fullmatch(header):
        _read_configurations(file, unquoted(found[1]), require_mapping(content, header))
    elif header == "variables":
        _read_variables(file, require_mapping(content, header))
    elif _ONLY_FOR_SODA_CLOUD.match(header):
        section.note("this section only sends data to Soda Cloud, and holds no check")
    elif _CONNECTION.match(header):
        file.note("Soda's connections are not read; give the tables as `sources` in the settings")
    else:
        reason = next((reason for start, reason in _REFUSED_SECTIONS.items() if header.startswith(start)), None)
        raise Unsupported(reason or "SodaCL has no such section; write `checks for DATASET`, or remove it")


def _read_variables(file: SodaFile, given: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if isinstance(value, list | dict | None):
            raise Unsupported(f"the variable {name} should be text or a number")
        if name in file.options.variables:
            file.note(f"as in Soda, the file's own value of {name} takes the place of --var")
        file.variables[name] = templates.with_values(str(value), file.variables)


def _read_configurations(file: SodaFile, table: str, given: Mapping[str, Any]) -> None:
    for key, value in given.items():
        setting, _, column = (part.strip() for part in key.partition(" for "))
        # An unknown setting is stored here without an error. The checks on its column are refused later, because the
        # setting might change what they mean.
        file.configurations.setdefault((table, unquoted(column)), {})[setting] = value
    if wrong := [key for key in given if " for " not in key]:
        raise Unsupported(f"the key {wrong[0]!r} names no column; write it like `valid min for amount`")


def _datasets(section: SodaCheck, given: Any) -> list[str]:
    """Turn the list `datasets` of Soda's `for each dataset` into the `table_name`s of the imported rules.

    The names with wildcards are combined into one pattern, such as `@sales*, !sales_old`. A rule with such a
    `table_name` applies to every table that matches.
    """
    # The dataset patterns to include are under the key True, and those to exclude are under False.
    globs: dict[bool, list[str]] = {True: [], False: []}
    for text in require_texts(given, "datasets"):
        word, _, rest = (text := section.filled(text).strip()).partition(" ")
        name = rest.strip() if word in ("include", "exclude") else text
        if "." in name:
            source, _, name = name.partition(".")
            section.note(f"as in Soda, `{source}.` is read as the data source, and is no part of a table's name")
        if re.search(r"""[,!*?\["'`]""", name):
            raise Unsupported(f"the dataset {name!r} should have no quotes, and only the wildcard %")
        globs[word != "exclude"].append(name.replace("%", "*").replace("_", "?") if "%" in name else name)
    if not globs[True]:
        globs[True].append("*")  # A list with only `exclude` entries means every other dataset.
    patterns = sorted({glob for glob in globs[True] if "*" in glob})
    covered = [*patterns, *globs[False]]
    names = [name for name in globs[True] if not any(fnmatchcase(name.lower(), glob.lower()) for glob in covered)]
    rule_set = "@" + ", ".join([*patterns, *sorted({f"!{glob}" for glob in globs[False]})])
    return [*dict.fromkeys(names), *[rule_set] * bool(patterns)]


def _listed_checks(section: SodaCheck, items: Any) -> Iterator[SodaCheck]:
    if not isinstance(items, list):
        raise Unsupported("its checks should be a list; start each with `- `")
    for number, item in enumerate(items, start=1):
        has_line = isinstance(item, YamlMapping)
        origin = f"{section.file.path}, line {item.line}" if has_line else f"{section.origin}, check {number}"
        line, config = next(iter(item.items())) if isinstance(item, Mapping) and item else (str(item), None)
        check = replace(section, origin=origin, line=line.strip(), config=config if isinstance(config, Mapping) else {})
        if isinstance(item, Mapping) and (len(item) > 1 or not isinstance(config, Mapping | None)):
            yield replace(check, mistake="its keys should be indented under its line")
        elif check.line == "attributes":
            section = replace(section, attributes=check.config)
        elif check.line == "group by" and not check.group and isinstance(check.config.get("checks"), list):
            yield from _listed_checks(replace(check, group=check), check.config["checks"])
        else:
            yield check
