"""`Store`, a connection to the SQLite or PostgreSQL database, and its schema migrations."""

from __future__ import annotations

import contextlib
import importlib
import os
import threading
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from dryrig.config import Config
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import shorten
from dryrig.files.documents import display_path
from dryrig.files.storage import STATE_FOLDER, make_state_folder, open_private, writing
from dryrig.history import STORE_VARIABLE

# All migrations, oldest first. With this list, opening an up-to-date store does not import Alembic.
REVISIONS = ("0001",)
# Alembic's default name may be taken by a team's own migrations in the same database.
VERSION_TABLE = "dryrig_schema_version"
DEFAULT_FILE = f"{STATE_FOLDER}/store.sqlite"

_CONNECT_TIMEOUT = 10
_LOCK_TIMEOUT = 120
_MIGRATION_LOCK = int.from_bytes(b"dryrig")
_URL_FORMS = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE or sqlite:///FILE"
# Alembic keeps the running migration in a global, so only one thread may migrate at a time.
_alembic_lock = threading.Lock()


class StoreError(SetupError):
    """Raised when the store is unreachable, is damaged, or rejects a statement."""


class DamagedStore(StoreError):
    """Raised when the SQLite file is corrupt or is not a database."""


class Store:
    """The database that holds the run index and the synced fixtures.

    It is thread-safe and keeps no connection open. `label` is its name without the password.
    """

    def __init__(self, url: sa.URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.file = Path(url.database or "") if self.is_sqlite else None
        self._passwords = [str(text) for text in (url.password, *url.normalized_query.get("password", ())) if text]
        if self.is_sqlite:
            self.label = display_path(url.database or "")
            options: dict[str, Any] = {"timeout": _LOCK_TIMEOUT, "isolation_level": None}
        else:
            self.label = url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
            options = {"connect_timeout": url.query.get("connect_timeout", _CONNECT_TIMEOUT), "client_encoding": "utf8"}
        try:
            self._engine = sa.create_engine(url, connect_args=options, poolclass=sa.NullPool, hide_parameters=True)
        except ImportError:
            raise StoreError("a PostgreSQL store needs a driver: pip install 'dryrig[postgres]'") from None
        except (sa.exc.ArgumentError, ValueError):
            raise InvalidInput(f"the store's URL has an invalid option; write {_URL_FORMS}") from None

    @contextlib.contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[sa.Connection]:
        """Yield a connection, and commit unless the block raises. A database error is raised as `StoreError`."""
        try:
            with self._engine.begin() as connection:
                if self.is_sqlite:
                    # SQLite fails at once, instead of waiting, if a transaction has to upgrade to a write lock.
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                else:
                    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_LOCK_TIMEOUT}s'")
                yield connection
        except sa.exc.SQLAlchemyError as error:
            original = getattr(error, "orig", None) or error
            encoded = [urllib.parse.quote(password, safe="") for password in self._passwords]
            cause = shorten(Redactor(credentials=[*self._passwords, *encoded]).text(str(original)), 400)
            if getattr(original, "sqlite_errorname", "") in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                advice = "if it is the project's default store, `dryrig history --rebuild` replaces it"
                raise DamagedStore(f"the store {self.label} is damaged: {cause}; {advice}") from None
            raise StoreError(f"the store {self.label} cannot be used: {cause}") from None

    def insert(self, table: sa.Table) -> Any:
        """Return an INSERT that supports `on_conflict_do_update` and `on_conflict_do_nothing`."""
        return importlib.import_module(f"sqlalchemy.dialects.{self._engine.name}").insert(table)

    def exists(self) -> bool:
        """Return whether the tables exist, without creating anything."""
        if self.file and not self.file.exists():
            return False
        with self.transaction(write=False) as connection:
            return self._is_current(connection) or sa.inspect(connection).has_table("dispatch_fixtures")

    def migrate(self) -> None:
        """Create the tables or bring them up to date. Several processes may do this at once."""
        with self.transaction(write=False) as connection:
            if self._is_current(connection):
                return
        from alembic import command
        from alembic.config import Config as AlembicConfig

        with _alembic_lock, self.transaction() as connection:
            if not self.is_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if not self._is_current(connection):
                settings = AlembicConfig(attributes={"connection": connection, "version_table": VERSION_TABLE})
                scripts = Path(__file__).with_name("migrations")
                settings.set_main_option("script_location", str(scripts).replace("%", "%%"))
                command.upgrade(settings, "head")

    def _is_current(self, connection: sa.Connection) -> bool:
        if not sa.inspect(connection).has_table(VERSION_TABLE):
            return False
        version = connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE)))
        if version is not None and version not in REVISIONS:
            raise InvalidInput(f"the store {self.label} has schema {version} from a newer dryrig; upgrade to open it")
        return bool(version == REVISIONS[-1])


def find_store(config: Config, url: str | None = None) -> Store:
    """Return the store at `url`, or the configured or default one, without connecting to it or creating it."""
    url = url or os.environ.get(STORE_VARIABLE)
    text = url or config.expand(config.settings.store.url or "") or f"sqlite:///{DEFAULT_FILE}"
    # Errors never quote the URL, because a malformed one cannot be redacted.
    try:
        parsed = sa.make_url(text.strip())
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidInput(f"the store's URL is not valid; write {_URL_FORMS}") from None
    kind = parsed.drivername.partition("+")[0]
    if kind in ("postgres", "postgresql"):
        if "@" in f"{parsed.host}{parsed.database}":
            raise InvalidInput("the store's URL has more than one @; in a password, write it as %40")
        return Store(parsed.set(drivername="postgresql+psycopg"))
    if kind == "sqlite" and parsed.database and parsed.database != ":memory:" and not parsed.host:
        return Store(sa.URL.create("sqlite", database=str((Path.cwd() if url else config.root) / parsed.database)))
    raise InvalidInput(f"the store must be PostgreSQL or a SQLite file; write {_URL_FORMS}")


def open_store(config: Config, url: str | None = None) -> Store:
    """Return the same store as `find_store`, created and migrated."""
    store = find_store(config, url)
    if store.file == config.root / DEFAULT_FILE:
        make_state_folder(config.root)
        # SQLite would create the file with the umask's permissions. Its journal copies them from this file.
        with writing(store.file):
            if not store.file.exists():
                os.close(open_private(store.file, os.O_RDONLY | os.O_CREAT))
    elif store.file:
        with writing(store.file.parent):
            store.file.parent.mkdir(parents=True, exist_ok=True)
    store.migrate()
    return store
