"""Tests of the Databricks, EMR and Dataproc operators, with the vendors' real clients and fake local servers.

These tests have a virtual environment of their own, which `make test-clouds` builds. The vendors' providers need older
versions of some packages than the other tests use, and would slow each start of Airflow.
"""

import tests.airflow_side  # noqa: F401 (Sets AIRFLOW_HOME, so it comes before Airflow.)
from tests.clouds.loopback import confine

confine()
