"""Choosing the `table_name` of each of a dbt project's models, seeds, snapshots and source tables."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.dbt.project import Resource
from airflow_dq_provider.rules.rule import table_key

_FIELD = re.compile(r"(?<!\$)\{(\w*)\}")
_FIELDS = ("name", "alias", "schema", "database")


@dataclass(frozen=True)
class Relation:
    """A table that a dbt test refers to with `ref()` or `source()`."""

    table_name: str

    def __str__(self) -> str:
        """A temporary word for this table inside a dbt test's SQL: `dq_relation_` and the table's name in hexadecimal.

        The finished rule has a placeholder such as `{orders}` there, but sqlglot may have to parse the SQL first, and
        cannot parse braces.
        """
        return f"dq_relation_{self.table_name.encode().hex()}"


RELATION_IN_SQL = re.compile(r"dq_relation_((?:[0-9a-f]{2})+)")


class TableNames:
    """Chooses the `table_name` that rules use for each table of a dbt project.

    By default that is the table's name in dbt. `--table` may give a `pattern` such as `{schema}.{alias}` instead.
    """

    def __init__(self, resources: Iterable[Resource], pattern: str | None) -> None:
        self._pattern = pattern if pattern and _FIELD.search(pattern) else "{name}"
        if unknown := [name for name in _FIELD.findall(self._pattern) if name not in _FIELDS]:
            raise UsageError(f"--table has {{{unknown[0]}}}. Use {{name}}, {{alias}}, {{schema}} or {{database}}.")
        self._by_name: dict[str, list[Resource]] = defaultdict(list)
        namesakes: dict[str, set[Resource]] = defaultdict(set)
        for resource in resources:
            self._by_name[resource.name].append(resource)
            namesakes[table_key(resource.versioned_name)].add(resource)
        # If several tables share a name, the project's own model keeps it. A table from a source or a package gets that
        # source's or package's name in front, as in `shop.orders`.
        self.qualified = {
            each: f"{prefix}.{each.versioned_name}"
            for alike in namesakes.values()
            for each in alike
            if len(alike) > 1 and (prefix := each.source or each.package) and "{name}" in self._pattern
        }

    def of(self, resource: Resource) -> str:
        name = self.qualified.get(resource, resource.versioned_name)
        alias = resource.alias or resource.versioned_name
        values = dict(zip(_FIELDS, (name, alias, resource.schema, resource.database), strict=True))

        def filled(found: re.Match[str]) -> str:
            if not (value := values[found[1]]) or "{{" in value:
                raise Unsupported(f"the file does not give the {found[1]} of {name}; import the manifest")
            return value

        return _FIELD.sub(filled, self._pattern)

    def ref(self, *names: str, version: object = None, v: object = None) -> Relation:
        if len(names) not in (1, 2):
            raise TypeError
        package, name = (None, *map(str, names))[-2:]
        wanted = None if (given := v if version is None else version) is None else str(given)
        models = [each for each in self._by_name.get(str(name), ()) if not each.source]
        models = [each for each in models if (each.version == wanted if wanted else each.is_latest)]
        models.sort(key=lambda each: (each.package != package, each.package is not None))
        return Relation(self.of(models[0] if models else Resource(str(name), version=wanted)))

    def source(self, source_name: str, table_name: str) -> Relation:
        tables = (each for each in self._by_name.get(str(table_name), ()) if each.source == source_name)
        # The source's table may not be declared in the imported files. If they declare another table of the same name,
        # the source's name goes in front, as in `shop.orders`, so that the two are not confused.
        name = f"{source_name}.{table_name}" if str(table_name) in self._by_name else str(table_name)
        return Relation(self.of(next(tables, Resource(name, str(source_name)))))
