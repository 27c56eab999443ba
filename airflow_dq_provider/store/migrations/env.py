"""Alembic's entry script. It migrates on the connection that `store.schema` passes in Alembic's configuration."""

from alembic import context

from airflow_dq_provider.store.tables import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
