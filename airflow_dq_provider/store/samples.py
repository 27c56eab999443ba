"""Reading a run's samples of failing rows, from the store or from the files under `samples.path`."""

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
