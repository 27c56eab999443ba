"""The benchmark's cases. Each names a workload, what this package is compared with on it, and the target ratio."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from benchmarks import airflow_task, runners, workloads
from benchmarks.comparison import Comparison, Faster, Side, Within
from benchmarks.runners import InSession
from benchmarks.streams import stream
from benchmarks.work import Place, Work

# These two targets mean "no more than the other side". They are a little above 1 to allow for noise in measuring.
FLAT_MEMORY = Within(1.25)
ONE_READ = Within(1.05)


# These Parquet workloads are timed against Soda Core on a cluster, over Spark Connect and on Sail.
PARQUET: dict[str, Callable[[float], Work]] = {
    "lineitem": workloads.lineitem,
    "flights": partial(workloads.public, "flights"),
    "events": workloads.events,
    "cities": partial(workloads.public, "cities"),
    "loans": partial(workloads.public, "loans"),
}
EVERYWHERE = PARQUET | {"payments": workloads.payments}


def beside_soda(place: Place, table: str, scale: float) -> list[Comparison]:
    work = replace(EVERYWHERE[table](scale), by_path=True, place=place)
    ours = _validate(f"{len(work.rules)} rules on {table}, on {place}", work)
    if place is Place.SAIL:
        return [Comparison(ours, Side("Soda Core on DuckDB", runners.soda_on_duckdb, work), Faster(2))]
    return [Comparison(ours, _soda(work), Faster(2 if table == "lineitem" else 1.4))]


def peers(scale: float) -> list[Comparison]:
    work = replace(workloads.lineitem(scale), by_path=True)
    ours = _validate(f"40 rules on lineitem, on {work.place}", work)
    return [
        Comparison(ours, _soda(work), Faster(2)),
        Comparison(ours, Side("cuallee", InSession("cuallee:check", "cuallee"), work), Faster(2)),
        Comparison(ours, Side("Great Expectations", InSession("gx:by_default", "gx"), work), Faster(8)),
        Comparison(ours, Side("Great Expectations, tuned", InSession("gx:tuned", "gx"), work), Faster(8)),
    ]


def process(scale: float) -> list[Comparison]:
    work = workloads.lineitem(scale)
    script = Side("a Soda Core script on local Spark", runners.soda_script, work)
    return [
        Comparison(
            Side(f"lineitem, whole process, on {place}", runners.dqctl_on_lineitem, replace(work, place=place)),
            script,
            Faster(times),
        )
        for place, times in [(Place.SAIL, 5), (Place.LOCAL, 1.4)]
    ]


def starter(_: float) -> list[Comparison]:
    on_sail, on_java = (Work({}, [], place=place) for place in (Place.SAIL, Place.LOCAL))
    ours = Side("`dqctl run` in the starter project, on Sail", runners.dqctl_in_the_starter_project, on_sail)
    return [Comparison(ours, Side("the same on local Spark", ours.runner, on_java), Faster(3))]


def csv(scale: float) -> list[Comparison]:
    work = workloads.payments(scale)
    guessing = replace(work, guesses_types=True)
    ours = _validate(f"{len(work.rules)} rules on payments, CSV", work)
    return [
        Comparison(ours, _soda(work)),
        Comparison(ours, _read(work)),
        Comparison(ours, _read(work), ONE_READ, "read"),
        Comparison(_validate(f"{ours.name}, types guessed", guessing), _soda(guessing)),
    ]


def keys(scale: float) -> list[Comparison]:
    return [
        Comparison(_validate(name, work), _by_hand(plan, work), Within(1))
        for name, plan, work in [
            ("A compound key is unique", "one GROUP BY", workloads.lineitem(scale, level=2)),
            ("Three rules on one text key", "one GROUP BY", workloads.rules_on_one_key(scale)),
            ("A foreign key", "an anti join", workloads.foreign_key(scale)),
        ]
    ]


def reconcile(scale: float) -> list[Comparison]:
    work = workloads.copied_table(scale)
    peer = Side("datacompy", InSession("datacompy:compare", "datacompy"), work)
    return [Comparison(_validate("Two tables of 16 columns, row by row", work), peer, Faster(2))]


def wide(scale: float) -> list[Comparison]:
    ours = _wide(scale, columns=500)
    return [Comparison(ours, _read(workloads.wide(scale)), Within(3))]


def large_set(scale: float) -> list[Comparison]:
    work = workloads.large_set(scale)
    join = Side("a broadcast join by hand", InSession("by_hand:broadcast_join"), work)
    return [Comparison(_validate("A set of 200,000 values", work), join, Within(2))]


def small_tables(scale: float) -> list[Comparison]:
    work = workloads.small_tables(scale)
    ours = _validate("50 small tables, 10 rules each", work)
    return [
        Comparison(ours, Side("validate() on each in turn", InSession("ours:in_turn"), work), Faster(1.5)),
        Comparison(ours, _by_hand("an aggregate on each in turn", work), Faster(1.5)),
    ]


def more_rows(scale: float) -> list[Comparison]:
    more = _validate("Ten times the rows of lineitem", replace(workloads.lineitem_ten_times(scale), watch_memory=True))
    fewer = _validate("a tenth of the rows", replace(workloads.lineitem(scale), watch_memory=True))
    return _growth(more, fewer, FLAT_MEMORY)


def more_rules(scale: float) -> list[Comparison]:
    return _growth(_wide(scale, columns=500), _wide(scale, columns=50), None)


def groups(place: Place, scale: float) -> list[Comparison]:
    grouped, whole = (replace(workloads.lineitem_by(scale, column), place=place) for column in ("country", None))
    ours = _validate(f"40 rules by a column of 50 values, on {place}", grouped)
    return [Comparison(ours, _validate("the same rules ungrouped", whole), Within(1.5))]


def more_groups(scale: float) -> list[Comparison]:
    more, fewer = (replace(workloads.lineitem_by(scale, column), watch_memory=True) for column in ("customer", "shop"))
    return _growth(_validate("40 rules in 100,000 groups", more), _validate("10,000 groups", fewer), Within(11))


def airflow(scale: float) -> list[Comparison]:
    work = workloads.small_tables(scale, count=1)
    ours = Side("A small level as an Airflow task, over Spark Connect", airflow_task.over_connect, work)
    return [Comparison(ours, Side("the task with spark-submit", airflow_task.by_spark_submit, work), Faster(5))]


def bad_rows(scale: float) -> list[Comparison]:
    work = workloads.lineitem(scale)
    outputs = Side("Counts, clean output and quarantine for lineitem", InSession("ours:with_outputs"), work)
    sampling = Side("40 row rules on lineitem, with samples", InSession("ours:with_samples"), work)
    return [
        Comparison(outputs, Side("a plain copy", InSession("by_hand:copy"), work), Within(2.5)),
        Comparison(sampling, _validate("without", work), Within(1.3)),
    ]


def platform(scale: float) -> list[Comparison]:
    run = InSession("ours:by_partition")
    everything = Side("4,000 rules on a partition of each of 300 tables", run, workloads.platform(scale))
    return [Comparison(everything, Side("a tenth of the tables", run, workloads.platform(scale, 30)), Within(11))]


CASES: dict[str, Callable[[float], list[Comparison]]] = (
    {
        f"{place.name.lower()}-{table}": partial(beside_soda, place, table)
        for place, tables in [(Place.CLUSTER, EVERYWHERE), (Place.CONNECT, EVERYWHERE), (Place.SAIL, PARQUET)]
        for table in tables
    }
    | {f"groups-{place.name.lower()}": partial(groups, place) for place in (Place.LOCAL, Place.SAIL)}
    | {
        case.__name__.replace("_", "-"): case
        for case in (
            *(process, starter, peers, csv, keys, wide, large_set, small_tables, more_rows, more_rules),
            *(more_groups, airflow, bad_rows, reconcile, platform, stream),
        )
    }
)


def _growth(more: Side, fewer: Side, memory: Within | None) -> list[Comparison]:
    return [Comparison(more, fewer, Within(11)), *(Comparison(more, fewer, memory, of) for of in ("python", "jvm"))]


def _wide(scale: float, columns: int) -> Side:
    work = replace(workloads.wide(scale, columns), watch_memory=True)
    return _validate(f"{len(work.rules):,} rules on {columns} columns", work)


def _validate(name: str, work: Work) -> Side:
    return Side(name, InSession("ours:together"), work)


def _soda(work: Work) -> Side:
    return Side("Soda Core", runners.soda, work)


def _by_hand(plan: str, work: Work) -> Side:
    return Side(f"{plan}, by hand", InSession("by_hand:queries"), work)


def _read(work: Work) -> Side:
    return Side("reading every column", InSession("by_hand:read"), work)
