from datetime import UTC, datetime, timedelta

from airflow_dq_provider.results.profiles import ProfiledSlice, empty_profile
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.profiles import read_profiles, write_profiles

MONDAY = datetime(2024, 1, 1, tzinfo=UTC)


def test_only_a_run_that_judged_a_slice_replaces_its_profile_and_only_its_own_findings(database_url):
    def write(rows, findings=None, run_id=None):
        new = ProfiledSlice("key", "t", MONDAY, empty_profile() | {"rows": rows}, findings, "", run_id)
        store.write(lambda connection: write_profiles(connection, [new]))
        (stored,) = store.read(lambda connection: read_profiles(connection, "key", MONDAY + timedelta(1)))
        return stored.profile["rows"], stored.findings

    store = Store(database_url)
    assert write(1) == (1, None)
    assert write(2, {"volume": ["volume:"], "mix": ["mix:a"]}, "first")[0] == 2
    assert write(3)[0] == 2
    assert write(4, {"volume": []}, "second") == (4, {"mix": ["mix:a"]})
