"""Reading the samples that a run wrote to a folder."""

from pathlib import Path

from airflow_dq_provider.formats.files import read_text
from airflow_dq_provider.model import exact_json
from airflow_dq_provider.model.errors import UsageError
from airflow_dq_provider.model.result import Sample
from airflow_dq_provider.model.sources import partition_folder


def read_sample_files(path: str, run_id: str) -> list[Sample]:
    root = Path(path.removeprefix("file:"))
    folder = partition_folder("dq_run_id", run_id)
    if not root.is_absolute():
        raise UsageError(f"samples.path is not on this machine. Read its folder {folder} with Spark, or copy it here.")
    samples = []
    for file in sorted((root / folder).glob("*.json")):
        try:
            for line in filter(None, read_text(file).split("\n")):
                fields = exact_json.loads(line)
                if fields["row_data"].startswith("{"):
                    fields["row_data"] = exact_json.loads(fields["row_data"])
                samples.append(Sample.model_validate({**fields, "run_id": run_id}))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UsageError(f"{file} is not a file of samples. Move it out of that folder.") from None
    return samples
