from dataclasses import dataclass
from typing import Any

from airflow_dq_provider.engine import planner


@dataclass
class Plan:
    forms: Any
    known: Any
    scans: Any
    known_from: str = "file statistics"


def planned(dataset, measures):
    return Plan({m: m for m in measures}, {}, planner.fused(measures))
