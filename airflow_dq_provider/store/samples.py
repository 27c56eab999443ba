"""A run's samples, wherever they are kept."""

from airflow_dq_provider.formats.sample_files import read_sample_files
from airflow_dq_provider.model.result import Sample
from airflow_dq_provider.model.run import Report
from airflow_dq_provider.model.settings import Settings
from airflow_dq_provider.store.sealing import readable_samples
from airflow_dq_provider.store.store import Store


def samples_of(report: Report, store: Store, settings: Settings) -> list[Sample]:
    """Decrypted, and only of the report's results with bad rows: any others are an earlier attempt's."""
    with_bad_rows = {result.rule_id for result in report.results if result.unexpected_count}
    samples = store.read_samples(report.run_id)
    if not samples and settings.samples.path:
        samples = read_sample_files(settings.samples.path, report.run_id)
    return readable_samples((sample for sample in samples if sample.rule_id in with_bad_rows), settings.encryption)
