"""Reading a run's samples of failing rows from the store, and reading or removing those under `samples.path`."""

import shutil
from pathlib import Path

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.user_files import read_text
from airflow_dq_provider.results.result import Sample
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.settings.sources import partition_folder
from airflow_dq_provider.store.secrets import readable_samples
from airflow_dq_provider.store.store import Store


def samples_of(report: Report, store: Store, settings: Settings) -> list[Sample]:
    """The report's samples of failing rows, decrypted, for the rules that found unexpected rows.

    Samples of any other rule are ignored, because they may be left over from an earlier attempt.
    """
    with_bad_rows = {result.rule_id for result in report.results if result.unexpected_count}
    samples = store.read_samples(report.run_id)
    if not samples and settings.samples.path:
        samples = read_sample_files(settings.samples.path, report.run_id)
    return readable_samples((sample for sample in samples if sample.rule_id in with_bad_rows), settings.encryption)


def local_sample_folder(path: str, run_id: str) -> Path | None:
    """The folder of a run's samples under `path`, a value of `samples.path`. None if that is not on this machine."""
    root = Path(path.removeprefix("file:"))
    return root / partition_folder("dq_run_id", run_id) if root.is_absolute() else None


def remove_sample_folder(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except OSError as error:
        raise UsageError(f"Cannot remove {folder}: {error.strerror}. Remove it by hand, and prune again.") from None


def read_sample_files(path: str, run_id: str) -> list[Sample]:
    if not (folder := local_sample_folder(path, run_id)):
        name = partition_folder("dq_run_id", run_id)
        raise UsageError(f"samples.path is not on this machine. Read its folder {name} with Spark, or copy it here.")
    samples = []
    for file in sorted(folder.glob("*.json")):
        try:
            for line in filter(None, read_text(file).split("\n")):
                fields = exact_json.loads(line)
                if fields["row_data"].startswith("{"):
                    fields["row_data"] = exact_json.loads(fields["row_data"])
                samples.append(Sample.model_validate({**fields, "run_id": run_id}))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UsageError(f"{file} is not a file of samples. Move it out of that folder.") from None
    return samples
