"""What the importers of dbt, SodaCL and ODCS are given, and what they give back."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from airflow_dq_provider.common.errors import UsageError, suggest
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH, Level, Rule, TableOptions

T = TypeVar("T")


class Unsupported(Exception):  # noqa: N818
    """A rule of another tool cannot keep its meaning here. The message says why, and what to do instead."""


@dataclass(frozen=True)
class ImportOptions:
    table: str | None = None  # The table of rules that name none.
    variables: Mapping[str, str] = field(default_factory=dict)
    dialect: str | None = None  # sqlglot's name for the dialect of the file's SQL. With None, it is Spark SQL.
    # The YAML and JSON files that are imported together, by their paths. One file may declare what another uses.
    documents: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)
    _gathered: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.dialect is not None:
            from sqlglot.dialects import DIALECT_MODULE_NAMES

            if self.dialect not in DIALECT_MODULE_NAMES:
                remedy = (
                    suggest(self.dialect, DIALECT_MODULE_NAMES) or f"; use {', '.join(sorted(DIALECT_MODULE_NAMES))}"
                )
                raise UsageError(f"There is no SQL dialect {self.dialect!r}{remedy}")

    def gathered(self, gather: Callable[["ImportOptions"], T]) -> T:
        """What `gather` finds in `documents`. It is worked out once, however many of the files ask for it."""
        if gather not in self._gathered:
            self._gathered[gather] = gather(self)
        return self._gathered[gather]  # type: ignore[no-any-return]

    def require_one_meaning(self, sql: str, *, double_quotes_are_text: bool = False) -> None:
        """Refuse SQL whose verdict depends on a dialect that the user has not named."""
        from airflow_dq_provider.importers.dialects import ambiguity_in

        # A quote that is never closed is left for the rule's validation to report.
        with suppress(ValueError):
            if not self.dialect and (part := ambiguity_in(sql, double_quotes_are_text=double_quotes_are_text)):
                raise Unsupported(
                    f"its SQL has {part}; say which you mean with `dqctl rules import --dialect`, "
                    "as in --dialect postgres or --dialect spark"
                )

    def spark_sql(self, text: str) -> str:
        """An expression or query of the file, as Spark SQL. It is translated only if the user has named a dialect."""
        if self.dialect is None or self.dialect == "spark":
            return text
        from sqlglot.errors import SqlglotError

        from airflow_dq_provider.importers.dialects import translated

        try:
            statements = translated(text, self.dialect)
        except (SqlglotError, RecursionError) as error:
            reason = str(error).partition("\n")[0]
            raise Unsupported(f"its SQL cannot be translated from {self.dialect} ({reason}); use Spark SQL") from None
        if len(statements) != 1:
            raise Unsupported("its SQL should be one expression or query")
        return statements[0]


@dataclass
class Conversion:
    """The rules of one file. A rule that could not be converted is among them, with the reason as its mistake."""

    rules: list[Rule] = field(default_factory=list)
    levels: list[Level] = field(default_factory=list)
    tables: list[TableOptions] = field(default_factory=list)
    # Remarks to print for the user that do not stop the import, such as that a rule is only prose and checks nothing.
    notes: list[str] = field(default_factory=list)

    def add(self, origin: str, **row: Any) -> None:
        self.rules.append(Rule.from_row(row, origin))

    @contextmanager
    def converting(self, origin: str, rule_id: str, table_name: str | None) -> Iterator[None]:
        """If the enclosed work raises `Unsupported`, add a rule with that reason as its mistake, and go on."""
        try:
            yield
        except Unsupported as reason:
            row = {"rule_id": rule_id[:MAX_NAME_LENGTH], "table_name": table_name or "?", "expectation_type": "?"}
            self.rules.append(Rule.from_row(row, origin).with_mistakes({"expectation_type": str(reason)}))
