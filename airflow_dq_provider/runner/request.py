"""`Request`, which describes a run to perform, and `JobSpec`, its JSON form for a Spark driver in another process.

The Airflow operators, `dqctl` and `validate` all build a `Request`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING, Any, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, ValidationError

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import UsageError, explain
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.levels import LaterLevel
from airflow_dq_provider.rules.monitors import with_catalog_tables
from airflow_dq_provider.rules.ranges import dates_in_range
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH, Level, Rule, TableOptions
from airflow_dq_provider.rules.rulebook import OmittedRule, RuleBook
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.settings.moments import read_reference_date
from airflow_dq_provider.settings.settings import Settings, SettingsDocument
from airflow_dq_provider.settings.source_labels import source_labels

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from airflow_dq_provider.engine.reading.tables import Tables
    from airflow_dq_provider.store import Store


STORE_URL_SECRET = "DQ_STORE_URL"


class JobSpec(BaseModel):
    """What a Spark driver in another process is sent: a run that has been started, with its rules and settings.

    The spec only names secrets. The driver finds their values in its environment or in a private file.
    """

    model_config = ConfigDict(frozen=True)

    run: Run
    # The rules to check. None if the driver must choose them itself, as when they are in a table that only Spark can
    # read.
    rules: list[Rule] | None = None
    levels: list[Level] = []
    tables: list[TableOptions] = []
    left_out: list[OmittedRule] = []
    selection: Selection = Selection()
    sequential: bool = False
    # The lower-case names of the tables that failed in an earlier task. Their rules are skipped.
    held_back: list[str] = []
    later_levels: list[LaterLevel] = []
    settings: SettingsDocument
    variables: dict[str, str] = {}

    def to_json(self) -> str:
        return exact_json.dumps(self.model_dump())

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls.model_validate(exact_json.loads(text))


class Mode(Enum):
    """Which side effects a run has: writing outputs, sending alerts, and storing results."""

    RECORDED = auto()  # The run writes its outputs, sends its alerts, and stores its results and samples.
    UNRECORDED = auto()  # The run writes its outputs and sends its alerts, but stores no result, as in `validate`.
    DRY = auto()  # The run writes and sends nothing. It may still read the store.


@dataclass(frozen=True)
class Request:
    run: Run
    settings: Settings
    store: "Store | None" = None
    selection: Selection = field(default_factory=Selection)
    # Rules given by the caller, as from a file. With None, the rules come from the store, or from the Spark table in
    # the setting `lake.rules_table`.
    written: RuleBook | None = None
    chosen: RuleBook | None = None  # The rules to check, once they have been selected.
    variables: Mapping[str, Any] = field(default_factory=dict)
    # DataFrames that the caller supplies, by table name.
    frames: Mapping[str, "DataFrame"] = field(default_factory=dict)
    sequential: bool = False  # Whether each level also depends on the level below it.
    # What went wrong in the tasks that this run waited for, such as "level 1 failed".
    earlier_problems: Sequence[str] = ()
    # The lower-case names of the tables whose rules are skipped because of `earlier_problems`. If there are problems
    # and this is empty, the rules of every table are skipped.
    held_back: Collection[str] = ()
    later_levels: Collection[LaterLevel] = ()
    mode: Mode = Mode.RECORDED
    # A callback that may add results to the report before the verdict is given. A stream uses it to report rows that
    # fit in no time window.
    amend: Callable[[Report], Report] = lambda report: report
    # A callback for after the outputs are written, which gets the run's report and open tables. It may check the rows
    # whose partition is null, and returns the reports of all extra runs that belong to this one.
    other_runs: Callable[[Report, "Tables"], Sequence[Report]] = lambda report, tables: ()
    # True if the run checks the rows whose partition column is null, instead of a date's partition.
    is_of_null_partition: bool = False

    @classmethod
    def of_spec(cls, spec: JobSpec, settings: Settings, store: "Store") -> Self:
        """The request that a spec describes. `settings` are the spec's settings with their secrets filled in."""
        return cls(
            spec.run,
            settings,
            store,
            spec.selection,
            chosen=None if spec.rules is None else RuleBook(spec.rules, spec.levels, spec.tables, spec.left_out),
            variables=spec.variables,
            sequential=spec.sequential,
            held_back=spec.held_back,
            later_levels=spec.later_levels,
        )

    def to_spec(self, settings: SettingsDocument) -> JobSpec:
        """The request as a `JobSpec` for a driver in another process. `settings` must name secrets, not hold them."""
        book = self.chosen or RuleBook()
        return JobSpec(
            run=self.run,
            rules=self.chosen,
            levels=book.levels,
            tables=book.tables,
            left_out=book.left_out,
            selection=self.selection,
            sequential=self.sequential,
            held_back=list(self.held_back),
            later_levels=list(self.later_levels),
            settings=settings,
            variables=dict(self.variables),
        )

    @property
    def results_store(self) -> "Store | None":
        """The store in which this run's results are saved, or None if the run does not save them."""
        return self.store if self.mode is Mode.RECORDED else None

    @property
    def rules_are_in_lake(self) -> bool:
        return self.written is None and bool(self.settings.lake.rules_table)

    def with_run(self, **fields: Any) -> Self:
        return replace(self, run=self.run.model_copy(update=fields))

    def dates_in_range(self, rules: RuleBook) -> dict[datetime, set[str]]:
        """For a run over a range of dates, each reference date with the tables to check on it. Otherwise empty."""
        run = self.run
        if not (run.range_start and run.range_end):
            return {}
        return dates_in_range(rules, run.range_start, run.reference_date, run.range_end, self.settings.time_zone)

    def id_of_earlier_run(self, reference_date: datetime, suffix: str = "") -> str:
        """The id of the extra run in which this run checks an earlier date, such as `<run id>/2024-01-31`.

        The id is the same in every attempt, so a retry replaces the extra run's results.
        """
        local = reference_date.astimezone(ZoneInfo(self.settings.time_zone))
        lead, ending = self.run.run_id, f"/{(local.date() if local.time() == time() else local).isoformat()}{suffix}"
        if len(lead + ending) > MAX_NAME_LENGTH:
            ending = f"~{exact_json.digest(lead, 16)}{ending}"
        return lead[: MAX_NAME_LENGTH - len(ending)] + ending

    def choose_rules(self, spark: "SparkSession | None" = None) -> RuleBook:
        """Read the rules and apply the selection. `spark` is needed only if the rules are in `lake.rules_table`."""
        written = control_rules(self.settings, self.store, spark) if self.written is None else self.written
        return self.selection.choose(written, [*self.frames, *self.settings.sources], self.variables)

    def rules_in_driver(self, spark: "SparkSession") -> RuleBook:
        """The run's rules, including those that take Spark to find.

        Those are the rules in `lake.rules_table`, and the monitors of catalog tables that match a glob.
        """
        from airflow_dq_provider.engine.reading.catalog_search import tables_matching

        rules = self.choose_rules(spark) if self.chosen is None else self.chosen
        return with_catalog_tables(rules, partial(tables_matching, spark))


def control_rules(settings: Settings, store: "Store | None", spark: "SparkSession | None") -> RuleBook:
    """All rules of the store or, if `lake.rules_table` is set, of that Spark table.

    The levels and the tables' options come from the store in both cases.
    """
    stored = store.read_rules() if store else RuleBook()
    if not (table := settings.lake.rules_table):
        return stored
    from airflow_dq_provider.engine.lake import read_rules

    assert spark
    return RuleBook(read_rules(spark, table), stored.levels, stored.tables)


def new_run(settings: Settings, reference_date: date | str | None = None, **fields: Any) -> Run:
    """Build a new `Run`, without recording it in the store. Any of `fields` that is None takes its default."""
    moment = None if reference_date is None else read_reference_date(reference_date, settings)
    given = {key: value for key, value in {"reference_date": moment, **fields}.items() if value is not None}
    try:
        return Run.model_validate({"fail_on": settings.fail_on, "source_variables": source_labels(settings), **given})
    except ValidationError as error:
        raise UsageError("; ".join(explain(error))) from None
