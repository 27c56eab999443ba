"""The options that the importers of dbt, SodaCL and ODCS files take, and the result that they return."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from airflow_dq_provider.common.errors import UsageError, suggest
from airflow_dq_provider.common.names import shortened
from airflow_dq_provider.importers.entries import FileEntry
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH, Rule

T = TypeVar("T")

# The `expectation_type` of the invalid rule that stands for a check which could not be converted.
UNCONVERTED = "?"


class Unsupported(Exception):  # noqa: N818
    """Raised when a check in a dbt, Soda or ODCS file cannot be converted into a rule that means the same.

    The message tells the user why, and usually what to do instead.
    """


@dataclass(frozen=True)
class ImportOptions:
    table: str | None = None  # The value of `--table`: the table for imported rules that do not name one.
    variables: Mapping[str, str] = field(default_factory=dict)
    # The value of `--dialect`: sqlglot's name for the SQL dialect of the imported file. None means Spark SQL.
    dialect: str | None = None
    # All the YAML and JSON files of this import, parsed, by path. An importer needs them because one file may declare
    # what another uses, such as Soda's variables or dbt's sources.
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
        """Call `gather` with these options, and cache its result for the rest of the import.

        An importer uses this to look through all the files of the import once, and not once for each file.
        """
        if gather not in self._gathered:
            self._gathered[gather] = gather(self)
        return self._gathered[gather]  # type: ignore[no-any-return]

    def require_one_meaning(self, sql: str, *, double_quotes_are_text: bool = False) -> None:
        """Refuse imported SQL that means one thing in Spark and another elsewhere, unless the user gave `--dialect`.

        For example, `"x"` is a string in Spark and a column's name in PostgreSQL.
        """
        from airflow_dq_provider.importers.dialects import ambiguity_in

        # `ambiguity_in` raises ValueError for SQL with an unclosed quote. The error is ignored here, because the same
        # mistake is reported later, when the imported rule is validated.
        with suppress(ValueError):
            if not self.dialect and (part := ambiguity_in(sql, double_quotes_are_text=double_quotes_are_text)):
                raise Unsupported(
                    f"its SQL has {part}; say which you mean, as with --dialect postgres or --dialect spark"
                )

    def spark_sql(self, text: str) -> str:
        """Translate an imported expression or query to Spark SQL. Without `--dialect`, it is returned unchanged."""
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
    """The result of importing one rule file that was written for another tool, such as dbt or Soda.

    A check that could not be converted is still in `rules`, as an invalid rule whose error message gives the reason.
    """

    rules: list[Rule] = field(default_factory=list)
    # Rows for `dq_levels` and `dq_tables`, which only a contract that this package exported has.
    levels: list[FileEntry] = field(default_factory=list)
    tables: list[FileEntry] = field(default_factory=list)
    # Remarks to print for the user that do not stop the import, such as that a rule is only prose and checks nothing.
    notes: list[str] = field(default_factory=list)
    _uses_of_id: Counter[str] = field(default_factory=Counter, init=False, repr=False)

    def add(self, origin: str, **row: Any) -> None:
        """Add a rule with these fields. `origin` says where in the file its check is."""
        rule_id = shortened(str(row["rule_id"]), MAX_NAME_LENGTH)
        self.add_rule(Rule.from_row(row | {"rule_id": rule_id}, origin))

    def add_rule(self, rule: Rule) -> None:
        """Add a rule. If an earlier rule of the file has its id, it gets `#2` after the id, the next `#3`, and so on.

        An importer builds each id from its own check alone, so that adding a check to a file renames no other rule.
        """
        self._uses_of_id[rule.rule_id] += 1
        if (uses := self._uses_of_id[rule.rule_id]) > 1:
            rule = rule.model_copy(update={"rule_id": shortened(f"{rule.rule_id}#{uses}", MAX_NAME_LENGTH)})
        self.rules.append(rule)

    @contextmanager
    def converting(self, origin: str, rule_id: str, table_name: str | None) -> Iterator[None]:
        """Wrap the conversion of one check, so that an unsupported check does not stop the conversion of the others.

        If the block raises `Unsupported`, an invalid rule is added to `rules`, with the exception's text as its error
        message.
        """
        try:
            yield
        except Unsupported as reason:
            rule_id = shortened(rule_id, MAX_NAME_LENGTH)
            row = {"rule_id": rule_id, "table_name": table_name or "?", "expectation_type": UNCONVERTED}
            self.add_rule(Rule.from_row(row, origin).with_mistakes({"expectation_type": str(reason)}))
