"""Reading what earlier runs measured."""

from airflow_dq_provider.store.store import Store


class StoredHistory:
    def __init__(self, store: Store) -> None:
        self._store = store
