"""Alembic's entry point. It runs on the connection and in the transaction that `Store.migrate` passes."""

from alembic import context

# Alembic loads this file under another module name. A plain import must do nothing.
if __name__ != "dryrig.history.migrations.env":
    context.configure(**context.config.attributes)
    context.run_migrations()
