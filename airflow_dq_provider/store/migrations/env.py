"""Alembic runs this, on the connection that `schema.upgrade` has locked."""

from alembic import context

from airflow_dq_provider.store.tables import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
