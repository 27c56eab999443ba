"""Tests of the Docker Compose file. They only read files, so they need no Docker engine."""

import yaml

from tests.support.processes import ROOT

DOCKER = ROOT / "docker"
SERVICES = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]


def test_what_it_builds_and_mounts_exists():
    builds = [service["build"] for service in SERVICES.values() if "build" in service]
    paths = [DOCKER / build["context"] / build["dockerfile"] for build in builds]
    mounts = [volume.partition(":")[0] for service in SERVICES.values() for volume in service.get("volumes", ())]
    paths += [DOCKER / mount for mount in mounts if mount.startswith(".") and ".demo" not in mount]
    assert paths
    assert [path for path in paths if not path.exists()] == []


def test_it_listens_on_loopback_only():
    assert {port.split(":")[0] for service in SERVICES.values() for port in service.get("ports", ())} == {"127.0.0.1"}


def test_the_cluster_has_the_spark_of_the_driver():
    pinned = next(line for line in (ROOT / "requirements-dev.txt").read_text().split() if line.startswith("pyspark=="))
    assert f" {pinned} " in (DOCKER / "spark.Dockerfile").read_text()
    assert f" {pinned} {pinned.replace('==', '-client==')} " in (DOCKER / "airflow.Dockerfile").read_text()
