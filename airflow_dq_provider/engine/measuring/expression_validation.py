"""Having Spark analyse each of a rule's SQL expressions and regexes in advance, without reading a row.

An expression that Spark refuses then fails only its own rule. Spark's analyser is also the guard against unsafe SQL:
each expression is tried inside a lambda in an aggregate, where Spark accepts no subquery, window, generator or
non-deterministic function. Calls into the JVM count as non-deterministic.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import Column
from pyspark.sql import functions as F

from airflow_dq_provider.checks.measures.kinds import LaterCopies, Measure, OpaqueAggregate
from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.computed import Custom, Expression, Term
from airflow_dq_provider.checks.sql.patterns import Pattern
from airflow_dq_provider.checks.sql.tree import Sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.measuring.exploding import exploded
from airflow_dq_provider.engine.measuring.isolation import isolating
from airflow_dq_provider.engine.measuring.on_sail import require_stored_order
from airflow_dq_provider.engine.measuring.size_limits import require_room
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.runtime.spark_errors import blame, first_line, raise_if_outage

_NO_AGGREGATE = "may not hold an aggregate here; see expect_aggregate_to_satisfy"
# Plainer messages for a user's expression that Spark refuses. Each key is a text to look for in the error. The keys in
# capitals occur in Spark's error names, and the last two in Sail's messages.
_REFUSALS = {
    "SUBQUERY": "may not hold a query",
    "NONDETERMINISTIC": "may not be random, or call into the JVM",
    "NESTED_AGGREGATE": _NO_AGGREGATE,
    "WINDOW": "may not hold a window function",
    "GENERATOR": "may not make rows, as explode does; name the elements instead, as in items[].price",
    "Aggregate function calls cannot be nested": _NO_AGGREGATE,
    "Aggregate requires at least one": "should hold an aggregate, such as sum(paid)",
}


def column_of(node: Expression | Custom) -> Column:
    return F.expr(node.source) if isinstance(node, Expression) else node.build()


def refusals(dataset: Dataset, measures: Sequence[Measure]) -> dict[Measure, RuleError]:
    """Find the measures (requested counts and aggregates) that cannot be computed, and return each with its error.

    The reason may be an invalid expression or regex, SQL that is too large, or something that Sail cannot do.
    """
    suspects = {measure: list(_suspects_in(measure)) for measure in measures}
    _validate(dataset, [suspect for found in suspects.values() for suspect in found])
    errors = {
        measure: _first_error(dataset, found) or _engine_limit_error(dataset, measure)
        for measure, found in suspects.items()
    }
    return {measure: error for measure, error in errors.items() if error}


def _engine_limit_error(dataset: Dataset, measure: Measure) -> RuleError | None:
    try:
        require_room(dataset, measure)
        # Counting the second and later rows with the same key (`LaterCopies`) works in any order. But to show or drop
        # those rows, the stored order must say which row is the first, and Sail cannot always give that order.
        if isinstance(measure, LaterCopies):
            require_stored_order(dataset)
    except Exception as error:
        return blame(error)
    return None


def require_sound(dataset: Dataset, trees: Iterable[Sql]) -> None:
    """Have Spark analyse the user's SQL and regexes within `trees`. Raise RuleError for the first it refuses."""
    suspects = [suspect for tree in trees for suspect in _suspects_of(tree)]
    _validate(dataset, suspects)
    if error := _first_error(dataset, suspects):
        raise error


# Something from a rule that Spark might refuse, as a pair: the function that has Spark analyse it, and the SQL
# expression or regex itself.
Suspect = tuple[Callable[[Dataset, Sequence[Any]], list[None]], Sql]


def _suspects_in(measure: Measure) -> Iterable[Suspect]:
    if isinstance(measure, OpaqueAggregate):
        return [(_try_aggregates, measure.value), *_suspects_of(measure.where)]
    return (suspect for tree in measure.trees() for suspect in _suspects_of(tree))


def _suspects_of(tree: Sql) -> Iterable[Suspect]:
    for node in tree.walk():
        if isinstance(node, Expression | Custom | Pattern):
            yield _try_patterns if isinstance(node, Pattern) else _try_tests, node


def _key(suspect: Suspect) -> tuple[str, str]:
    trial, node = suspect
    return trial.__name__, node.regex if isinstance(node, Pattern) else node.text


def _first_error(dataset: Dataset, suspects: list[Suspect]) -> RuleError | None:
    return next((error for suspect in suspects if (error := dataset.validated[_key(suspect)])), None)


def _validate(dataset: Dataset, suspects: list[Suspect]) -> None:
    """Have Spark try these expressions and regexes, and record each one's error, or None, in `dataset.validated`.

    Those that are already recorded there are not tried again.
    """
    for trial in (_try_tests, _try_aggregates, _try_patterns):
        new = {_key(each): each[1] for each in suspects if each[0] is trial and _key(each) not in dataset.validated}
        errors = isolating(lambda nodes, trial=trial: trial(dataset, nodes), list(new.values()))  # type: ignore[misc]
        dataset.validated.update(zip(new, errors, strict=True))


def _try_tests(dataset: Dataset, nodes: Sequence[Expression | Custom]) -> list[None]:
    def analyse() -> list[str]:
        if guarded := [F.max(_in_lambda(column_of(node))) for node in nodes if isinstance(node, Expression)]:
            exploded(dataset.frame, nodes).agg(*guarded).schema  # noqa: B018
        return [
            type_name
            for _, type_name in exploded(dataset.frame, nodes).select("*", *map(column_of, nodes)).dtypes[-len(nodes) :]
        ]

    types = zip(nodes, _analysed(analyse, nodes[0]), strict=True)
    if wrong := {type_name for node, type_name in types if not isinstance(node, Term)} - {"boolean"}:
        raise RuleError(f"{_label(nodes[0])}: should be true or false, and is {wrong.pop()}; write a comparison")
    return [None] * len(nodes)


def _try_aggregates(dataset: Dataset, nodes: Sequence[Expression | Custom]) -> list[None]:
    def analyse() -> list[str]:
        columns = [_in_lambda(column_of(node)) if isinstance(node, Expression) else column_of(node) for node in nodes]
        return exploded(dataset.frame, nodes).agg(*columns).columns

    _analysed(analyse, nodes[0])
    return [None] * len(nodes)


def _try_patterns(dataset: Dataset, nodes: Sequence[Pattern]) -> list[None]:
    tests = ", ".join(f"'' RLIKE {dialect.regex(node.regex).text}" for node in nodes)
    try:
        # Spark evaluates this query while planning it, so it starts no job.
        dataset.tables.spark.sql(f"SELECT {tests} FROM VALUES (1)").collect()
    except Exception as error:
        blame(error)
        if dialect.on_sail():
            raise dialect.not_on_sail(f"the regex {nodes[0].regex!r}", "correct it if it is wrong") from None
        raise RuleError(f"regex: {nodes[0].regex!r} is not a Java regular expression; correct it") from None
    return [None] * len(nodes)


def _in_lambda(column: Column) -> Column:
    """Wrap a user's expression in a lambda, inside which Spark refuses unsafe SQL such as a subquery."""
    return F.exists(F.array(F.lit(1)), lambda _: column.isNull())


def _analysed(analyse: Callable[[], list[str]], node: Expression | Custom) -> list[str]:
    try:
        return analyse()
    except AnalysisException as error:
        raise_if_outage(error)
        line = first_line(error)
        cause = next((text for name, text in _REFUSALS.items() if name in line.partition("]")[0]), line)
        raise RuleError(f"{_label(node)}: {cause}") from None


def _label(node: Expression | Custom) -> str:
    return node.key if isinstance(node, Expression) else "the check's logic"
