"""Run by Alembic, on the connection and inside the transaction that `migrating` gives it."""

from alembic import context

# Alembic loads this file under a name of its own. A plain import must do nothing.
if __name__ != "dryrig.history.migrations.env":
    context.configure(**context.config.attributes)
    context.run_migrations()
