from datetime import UTC, datetime, timedelta

from airflow_dq_provider.results.profiles import ProfiledSlice, empty_profile
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.profiles import accept_profile, read_profiles, write_profiles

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


def test_an_accepted_profile_is_read_from_the_first_of_its_consecutive_failures(database_url):
    store, days = Store(database_url), [MONDAY + timedelta(number) for number in range(4)]
    findings = [{"volume": ["volume:"]}, None, {"volume": ["volume:"]}, {"volume": ["volume:"]}]
    rows = [
        ProfiledSlice("key", "t", day, empty_profile(), found, "", f"{day:%a}")
        for day, found in zip(days, findings, strict=True)
    ]
    store.write(lambda connection: write_profiles(connection, rows))
    failure = Result.model_construct(series_key="key:volume", run_id="Thu")

    store.write(lambda connection: accept_profile(connection, failure))

    seen = store.read(lambda connection: [read_profiles(connection, "key", day) for day in days])
    assert [any(each.accepted_monitor for each in profiles) for profiles in seen] == [False, False, True, True]
