"""A row of `dq_publications`: what a run wrote to a table's outputs, or why it left the clean output as it was."""

from datetime import datetime
from typing import NamedTuple


class Publication(NamedTuple):
    run_id: str
    table_name: str  # The table's name in lower case, as `table_key` gives it.
    source_variables: str
    partition_value: str | None
    reference_date: datetime
    decided_at: datetime
    clean_count: int | None  # The number of rows written to the clean output, or None if the run did not write one.
    quarantined_count: int | None  # The number of rows written to the quarantine, or None if the run did not write one.
    withheld_because: str | None
