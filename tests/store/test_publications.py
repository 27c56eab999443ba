from datetime import UTC, datetime

from airflow_dq_provider.results.health import EVERYONE, Audience
from airflow_dq_provider.results.publications import Publication
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.publications import recent_publications
from tests.support.results import stored_run

MOMENT = datetime(2024, 1, 31, 23, 30, 0, 123456, UTC)


def test_publications_are_read_back_exactly_newest_first_and_only_for_their_table_and_audience(database_url):
    store = Store(database_url)
    sales, hr = (stored_run(store, {}, dag_id=dag_id).run_id for dag_id in ("sales", "hr"))
    written = Publication(sales, "größe", "region=東京", "2024-01-31", MOMENT, MOMENT, 2**40, 0, None)
    withheld = written._replace(run_id=hr, partition_value=None, clean_count=None, withheld_because="🚫 " * 20_000)
    store.add_publications([written, written._replace(table_name="grosse"), withheld])

    def read(audience=EVERYONE, limit=10, offset=0):
        return store.read(lambda connection: recent_publications(connection, "Größe", audience, limit, offset))

    assert read() == [withheld, written]
    assert read(limit=1, offset=1) == read(Audience(frozenset({"sales"}))) == [written]
