"""Matching the rows of two tables one to one by key, in order to compare the tables.

`checks/measures/pairing.py` defines which rows form a pair. The tables are stacked and grouped, and not joined: a join
would give n x m rows for a key that is on n rows of one table and m rows of the other.
"""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.measures.pairing import HAS_COPIES, HAS_HERE, HAS_THERE, InPair, value_here, value_there
from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.tree import Sql

COPY = "copy_number"
# While the rows of two tables are matched, each row can carry a text along, such as its JSON for a sample. In a matched
# pair, the column CARRIED has the text of the first row, and THEIR_CARRIED that of its partner from the other table.
CARRIED, THEIR_CARRIED = "carried", "their_carried"

# A row that one table has n times more often than the other is turned into n rows by exploding an array. The array is
# built in pieces of this size, so that a huge n does not exhaust memory.
_COPIES_A_STEP = 10_000


def key_names(rows: InPair) -> list[str]:
    return [f"key_{place}" for place in range(rows.key_count)]


def compared_names(rows: InPair) -> list[str]:
    return [*key_names(rows), *(value_here(place).text for place in range(rows.value_count))]


def pairs(here: DataFrame, there: DataFrame, rows: InPair, carried: Sequence[Sql] = ()) -> DataFrame:
    """Match the rows of two tables by key, and return a row for each pair, with the compared values of both rows.

    Rows that are equal in both tables are removed first, so the result has only differences. A row with no partner
    forms a pair by itself. `carried` may give two SQL expressions, one for each table, for a text to keep with each
    row, such as its JSON.
    """
    names = compared_names(rows)

    def side(frame: DataFrame, values: Sequence[Sql], place: int) -> DataFrame:
        cells = [f"{value.text} AS {name}" for value, name in zip(values, names, strict=False)]
        cells += [f"{carried[place].text} AS {CARRIED}"] if carried else []
        return frame.selectExpr(*cells, f"{place} AS side")

    stacked = side(here, rows.args, 0).union(side(there, rows.other_keys, 1))
    left_over = _left_over_rows(stacked, names) if carried else _left_over_copies(stacked, names)
    keys, values = ", ".join(key_names(rows)), names[rows.key_count :]
    # The compared values are packed into one struct for the window functions below, because the time to plan a window
    # grows with the square of its number of columns.
    packed = left_over.selectExpr(
        *key_names(rows), "side", "ours", f"struct({', '.join([*values, COPY, *[CARRIED] * bool(carried)])}) AS cells"
    )
    in_order = f"PARTITION BY {keys}, side ORDER BY cells{dialect.window_frame()}"
    in_pair = f"OVER (PARTITION BY {keys}, pair ORDER BY side{dialect.window_frame()})"
    with_partner = packed.selectExpr("*", f"row_number() OVER ({in_order}) AS pair").selectExpr(
        "*",
        f"lead(cells) {in_pair} AS their_cells",
        f"lead(side) {in_pair} AS their_side",
        f"lag(side) {in_pair} IS NULL AS is_first",
    )
    theirs = {name: value_there(place).text for place, name in enumerate(values)}
    theirs |= {CARRIED: THEIR_CARRIED} if carried else {}
    return with_partner.where("is_first").selectExpr(
        *key_names(rows),
        *(f"cells.{name} AS {name}" for name in [*theirs, COPY]),
        *(f"IF(their_side = 1, their_cells.{name}, NULL) AS {their_name}" for name, their_name in theirs.items()),
        f"side = 0 AS {HAS_HERE.text}",
        f"side = 1 OR their_side IS NOT NULL AS {HAS_THERE.text}",
        f"side = 0 AND ours > 1 AS {HAS_COPIES.text}",
    )


def _left_over_copies(stacked: DataFrame, names: Sequence[str]) -> DataFrame:
    """The rows that remain after equal rows of the two tables have cancelled each other, one against one.

    Equal rows are counted on each side, and the difference of the counts is written out as that many rows.
    """
    counted = stacked.groupBy(*names).agg(F.sum(1 - F.col("side")).alias("ours"), F.sum("side").alias("theirs"))
    uneven = counted.where("ours != theirs").selectExpr(
        *names,
        "ours",
        "IF(ours > theirs, 0, 1) AS side",
        "least(ours, theirs) + 1 AS first_copy",
        "greatest(ours, theirs) AS last_copy",
    )
    steps = uneven.selectExpr("*", f"explode(sequence(first_copy, last_copy, {_COPIES_A_STEP}L)) AS step")
    return steps.selectExpr("*", f"explode(sequence(step, least(step + {_COPIES_A_STEP - 1}, last_copy))) AS {COPY}")


def _left_over_rows(stacked: DataFrame, names: Sequence[str]) -> DataFrame:
    """The rows that remain after equal rows of the two tables have cancelled each other, one against one.

    Each row keeps its own extra text, such as its JSON, in the column `carried`. That needs a sort, so this is slower
    than `_left_over_copies`, which only counts equal rows.
    """
    equal = f"PARTITION BY {', '.join(names)}"
    numbered = stacked.selectExpr(
        "*",
        f"sum(1 - side) OVER ({equal}) AS ours",
        f"sum(side) OVER ({equal}) AS theirs",
        f"row_number() OVER ({equal}, side ORDER BY {CARRIED}{dialect.window_frame()}) AS {COPY}",
    )
    return numbered.where(f"{COPY} > least(ours, theirs)")


def keys_in_pairs(paired: DataFrame, rows: InPair) -> DataFrame:
    """The rows of the rule's own table that differ from the other table in the way that `rows.test` asks for.

    `paired` is the result of `pairs`. Only the columns that identify a row are returned: the key, the compared values
    and, if needed, the row's number among equal rows.
    """
    names = [*compared_names(rows), COPY][: len(rows.args)]
    return paired.where(f"{HAS_HERE.text} AND {rows.test.text}").select(*names)
