"""Tests of sources and outputs on S3. They run on Sail, against moto's fake S3 server."""

import json
from io import BytesIO
from uuid import uuid4

import boto3
import pyarrow.parquet as pq
import pytest
from moto import settings as moto_settings
from moto.server import ThreadedMotoServer

from airflow_dq_provider.engine.checking.table_run import TableRun
from airflow_dq_provider.engine.runtime.sail import start_sail
from tests.lakehouse.lake import MONDAY, TUESDAY, Delta, Lake, read_back, rows, sharing
from tests.ranges.daily import rechecked
from tests.support.checking import rule
from tests.support.warehouse import POSITIVE

SECRET = "dummy-secret-of-the-tests"


@pytest.fixture(scope="module")
def s3():
    """Start moto's fake S3 server and a Sail session, and give a boto3 client of that server.

    Environment variables point every library at the fake server, so nothing reaches the real AWS.
    """
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    environment = {
        **dict.fromkeys(("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), endpoint),
        **dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), "us-east-1"),
        **dict.fromkeys(("AWS_ALLOW_HTTP", "AWS_EC2_METADATA_DISABLED"), "true"),
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        sail = start_sail({})
        with sharing(sail):
            yield boto3.client("s3", endpoint_url=endpoint)
        sail.stop()
    server.stop()


class Bucket:
    def __init__(self, s3):
        self._s3, self.name = s3, uuid4().hex
        self.url = f"s3://{self.name}"
        s3.create_bucket(Bucket=self.name)

    def put(self, key, table):
        pq.write_table(table, content := BytesIO())
        self._s3.put_object(Bucket=self.name, Key=key, Body=content.getvalue())

    def deliver(self, *values, day=MONDAY):
        self.put(f"t/day={day}/rows.parquet", rows(*values).drop_columns("day"))

    def names(self, prefix=""):
        found = self._s3.list_objects_v2(Bucket=self.name, Prefix=prefix).get("Contents", ())
        return [each["Key"] for each in found]

    def ids(self, prefix):
        keys = (key for key in self.names(prefix) if key.endswith(".parquet"))
        files = (BytesIO(self._s3.get_object(Bucket=self.name, Key=key)["Body"].read()) for key in keys)
        return sorted(key for file in files for key in pq.read_table(file)["id"].to_pylist())


@pytest.fixture
def bucket(s3):
    return Bucket(s3)


@pytest.fixture
def lake(s3, tmp_path):
    return Lake(tmp_path)


def test_a_run_replaces_only_its_partition_and_only_its_own_files(lake, bucket):
    url = bucket.url.replace("s3:", "s3a:")
    lake.configure({"path": f"{url}/t", "clean": f"{url}/out/clean", "quarantine": f"{url}/out/bad"})
    lake.set_rules(POSITIVE, partition_column="day")
    for day, values in [(MONDAY, (1, -2)), (TUESDAY, (3, -4)), (TUESDAY, (5,))]:
        bucket.deliver(*values, day=day)
        lake.run("--reference-date", day, "--run-id", day)
    assert (bucket.ids("out/clean"), bucket.ids("out/bad")) == ([1, 5], [2])
    assert f"out/clean/day={TUESDAY}/_SUCCESS" in bucket.names()
    assert [key for key in bucket.names() if ".dq-" in key] == []

    assert "partition" in json.dumps(lake.run("--reference-date", "2024-02-01", status=1))
    bucket.put(f"out/clean/day={MONDAY}/theirs.parquet", rows(9))
    assert "would overwrite theirs.parquet" in lake.run("--reference-date", MONDAY, status=2)
    lake.configure({"path": f"{url}/t", "clean": f"{bucket.url}/t"})
    assert "would overwrite the files of t" in lake.run("--reference-date", MONDAY, status=2)
    assert (bucket.ids("out/clean"), bucket.ids("t/")) == ([1, 5, 9], [1, 2, 5])


def test_late_rows_and_rows_with_a_null_partition_are_found_by_listing_objects(lake, bucket):
    lake.configure({"path": f"{bucket.url}/t"})
    lake.set_rules(POSITIVE, partition_column="day", lookback="2d")
    for day in ("2024-01-28", MONDAY, TUESDAY):
        bucket.deliver(1, day=day)
    lake.run("--reference-date", MONDAY)
    bucket.deliver(-1, -2, day=MONDAY), bucket.deliver(9, day="__HIVE_DEFAULT_PARTITION__")
    assert rechecked(lake.run("--reference-date", TUESDAY, status=1)) == {MONDAY: "failed", "null": "passed"}
    assert not any(each.partition(":")[2] for run in lake.store.recent_runs(9) for each in run.fingerprints.values())


def test_an_object_that_is_replaced_after_its_check_is_not_published(lake, bucket, monkeypatch):
    def then_replaced(*arguments, check=TableRun.check):
        results = check(*arguments)
        bucket.deliver(100_000, 2, -1)
        return results

    bucket.deliver(1, 2)
    lake.configure({"path": f"{bucket.url}/t", "clean": f"{bucket.url}/out/clean"})
    lake.set_rules(POSITIVE)
    monkeypatch.setattr(TableRun, "check", then_replaced)
    assert "rows.parquet is not as it was" in lake.run(status=3)
    assert bucket.ids("out") == []


def test_a_csv_file_is_checked_and_published(lake, bucket, s3):
    s3.put_object(Bucket=bucket.name, Key="in/100% new.csv", Body=b"id,v\n1,1\n2,-2\n")
    lake.configure({"path": f"{bucket.url}/in", "clean": {"path": f"{bucket.url}/out", "format": "parquet"}})
    lake.set_rules(POSITIVE)
    lake.run()
    assert bucket.ids("out") == [1]
    s3.put_object(Bucket=bucket.name, Key="in/[late].csv", Body=b"id,v\n3,3\n")
    lake.run()
    assert bucket.ids("out") == [1, 3]


def test_each_files_schema_is_judged(lake, bucket):
    for number in range(6):
        bucket.put(f"t/{number}.parquet", rows(number))
    bucket.put("t/odd [1].parquet", rows(9).drop_columns("v"))
    lake.configure({"path": f"{bucket.url}/t/*.parquet"})
    lake.set_rules(rule("column_to_exist", "v", fields={"rule_id": "has_v"}))
    run = lake.run(status=1)
    assert (run["results"][0]["status"], run["stats"][0]["input_count"]) == ("failed", 7), run["results"][0]["message"]
    assert "odd [1].parquet" in run["results"][0]["message"]


@pytest.mark.parametrize("table_format", ["delta", "iceberg"])
def test_tables_are_recognised_read_and_written(lake, bucket, table_format):
    source = Delta(bucket.url, rows(1, -2, 3))
    source.delete("id = 3")
    lake.configure(
        {"path": source.path, "clean": {"path": (clean := f"{bucket.url}/out/clean"), "format": table_format}}
    )
    lake.set_rules(POSITIVE, partition_column="day")
    lake.run("--reference-date", MONDAY)
    source.append(rows(4))
    lake.run("--reference-date", MONDAY)
    lake.configure({"path": clean})
    assert lake.run("--reference-date", MONDAY)["stats"][0]["input_count"] == 2
    if table_format == "delta":
        assert [row["id"] for row in read_back("delta", clean)[0]] == [1, 4]
    lake.configure({"path": f"{source.path}/day={MONDAY}"})
    assert "is a table of the format delta" in lake.run(status=1)["results"][0]["message"]


def test_faults_of_the_storage_are_named_and_credentials_are_not(lake, bucket, caplog, monkeypatch):
    lake.set_rules(POSITIVE)
    printed = ""
    for path, message in [("s3://no-such-bucket/t", "bucket does not exist"), (f"{bucket.url}/t", "PATH_NOT_FOUND")]:
        options = {"fs.s3a.secret.key": SECRET}
        lake.configure({"path": path, "options": options}, spark_options={"spark.hadoop.fs.s3a.secret.key": SECRET})
        printed += lake.dqctl("run", "--spark", "sail", "--format", "json", status=1)
        assert message in printed
    bucket.deliver(1)
    # This makes moto check credentials. It knows no access key, so it denies every request from now on.
    monkeypatch.setattr(moto_settings, "INITIAL_NO_AUTH_ACTION_COUNT", 0)
    printed += lake.dqctl("run", "--spark", "sail", "--format", "json", status=1)
    assert "its storage denied access" in printed
    assert SECRET not in printed + caplog.text + (lake.folder / "dq.db").read_bytes().decode("latin-1")
