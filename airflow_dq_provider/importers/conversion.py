"""What the importers of dbt, SodaCL and ODCS are given, and what they give back."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from airflow_dq_provider.common.errors import UsageError, suggest
from airflow_dq_provider.common.sql_tokens import tokens_of
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH, Level, Rule, TableOptions

if TYPE_CHECKING:
    from sqlglot import exp


class Unsupported(Exception):  # noqa: N818
    """A rule of another tool cannot keep its meaning here. The message says why, and what to do instead."""


@dataclass(frozen=True)
class ImportOptions:
    table: str | None = None  # The table of rules that name none.
    variables: Mapping[str, str] = field(default_factory=dict)
    dialect: str | None = None  # sqlglot's name for the dialect of the file's SQL. With None, it is Spark SQL.

    def __post_init__(self) -> None:
        if self.dialect is not None:
            from sqlglot.dialects import DIALECT_MODULE_NAMES

            if self.dialect not in DIALECT_MODULE_NAMES:
                remedy = (
                    suggest(self.dialect, DIALECT_MODULE_NAMES) or f"; use {', '.join(sorted(DIALECT_MODULE_NAMES))}"
                )
                raise UsageError(f"There is no SQL dialect {self.dialect!r}{remedy}")

    def require_clear_quotes(self, sql: str) -> None:
        """Spark would read "status" as text, so a condition on that column would quietly match no row."""
        # A quote that is never closed is left for the rule's validation to report.
        with suppress(ValueError):
            if not self.dialect and '"' in sql and any(sql[token.end - 1] == '"' for token in tokens_of(sql)):
                raise Unsupported(
                    'its SQL has "double quotes", which are text in Spark and a name in most databases; '
                    "say which with --dialect, as in --dialect postgres or --dialect spark"
                )

    def spark_sql(self, text: str) -> str:
        """An expression or query of the file, as Spark SQL. It is translated only if the user has named a dialect."""
        if self.dialect in (None, "spark"):
            return text
        import sqlglot

        try:
            trees = (_with_exact_percentiles(tree) for tree in sqlglot.parse(text, self.dialect) if tree)
            statements = [tree.sql("spark", unsupported_level=sqlglot.ErrorLevel.RAISE) for tree in trees]
        except (sqlglot.errors.SqlglotError, RecursionError) as error:
            reason = str(error).partition("\n")[0]
            raise Unsupported(f"its SQL cannot be translated from {self.dialect} ({reason}); use Spark SQL") from None
        if len(statements) != 1:
            raise Unsupported("its SQL should be one expression or query")
        return statements[0]


def _with_exact_percentiles(tree: "exp.Expr") -> "exp.Expr":
    """The SQL with Spark's own exact percentiles, for which sqlglot would write `percentile_approx`."""
    from sqlglot import exp

    def exact(node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.WithinGroup) and isinstance(node.this, exp.PercentileCont | exp.PercentileDisc):
            return exp.var(f"{node.this.sql('spark')} WITHIN GROUP ({node.expression.sql('spark').strip()})")
        return node

    return tree.transform(exact)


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
