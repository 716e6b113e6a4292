"""Opening the store, and bringing its schema up to date."""

from __future__ import annotations

import contextlib
import os
import threading
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from dryrig.config import Config
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.core.redaction import Redactor
from dryrig.core.text import shorten
from dryrig.files.documents import display_path
from dryrig.files.storage import STATE_FOLDER, make_state_folder, open_private, writing
from dryrig.history.address import VARIABLE, named_url

# Every migration, oldest first. Knowing them spares a current store the import of Alembic.
REVISIONS = ("0001",)
# Not Alembic's default, which a team's own migrations may use in the same database.
VERSION_TABLE = "dryrig_schema_version"

_CONNECT_SECONDS, _LOCK_SECONDS = 10, 120
_MIGRATION_LOCK = int.from_bytes(b"dryrig")
_FORMS = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE or sqlite:///FILE"
# Alembic keeps the migration in progress in a global.
_migrating = threading.Lock()


class StoreError(SetupError):
    """The store is down, damaged or refuses."""


class DamagedStore(StoreError):
    """The SQLite file is no database, or a broken one."""


class Store:
    """Safe to share between threads. `label` names it without its password."""

    def __init__(self, url: sa.URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.file = Path(url.database or "") if self.is_sqlite else None
        self._passwords = [str(word) for word in (url.password, *url.normalized_query.get("password", ())) if word]
        if self.is_sqlite:
            self.label = display_path(url.database or "")
            options: dict[str, Any] = {"timeout": _LOCK_SECONDS, "isolation_level": None}
        else:
            self.label = url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
            options = {"connect_timeout": url.query.get("connect_timeout", _CONNECT_SECONDS), "client_encoding": "utf8"}
        try:
            self._engine = sa.create_engine(url, connect_args=options, poolclass=sa.NullPool, hide_parameters=True)
        except ImportError:
            raise StoreError("a PostgreSQL store needs a driver: pip install 'dryrig[postgres]'") from None
        except (sa.exc.ArgumentError, ValueError):
            raise InvalidInput(f"the store's URL has an option that cannot be used; write {_FORMS}") from None

    @contextlib.contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[sa.Connection]:
        """Commits at the end, or else changes nothing. A fault of the database is raised as StoreError."""
        try:
            with self._engine.begin() as connection:
                if self.is_sqlite:
                    # A writer that takes its lock late is refused at once, in place of waiting its turn.
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                else:
                    connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{_LOCK_SECONDS}s'")
                yield connection
        except sa.exc.SQLAlchemyError as error:
            cause = str(getattr(error, "orig", None) or error)
            forms = [form for word in self._passwords for form in (word, urllib.parse.quote(word, safe=""))]
            cause = shorten(Redactor(credentials=forms).text(cause), 400)
            if getattr(getattr(error, "orig", None), "sqlite_errorname", "") in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                advice = "`dryrig history --rebuild` replaces the project's own"
                raise DamagedStore(f"the store {self.label} is damaged: {cause}; {advice}") from None
            raise StoreError(f"the store {self.label} cannot be used: {cause}") from None

    def insert(self, table: sa.Table) -> Any:
        """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`, which both databases spell alike."""
        if self.is_sqlite:
            from sqlalchemy.dialects import sqlite

            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)

    def exists(self) -> bool:
        if self.file and not self.file.exists():
            return False
        with self.transaction(write=False) as connection:
            return self._is_current(connection) or sa.inspect(connection).has_table("dispatch_fixtures")

    def migrate(self) -> None:
        with self.transaction(write=False) as connection:
            if self._is_current(connection):
                return
        from alembic import command
        from alembic.config import Config as AlembicConfig

        with _migrating, self.transaction() as connection:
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
            raise InvalidInput(f"the store {self.label} has schema {version}, of a newer dryrig; upgrade to open it")
        return bool(version == REVISIONS[-1])


def default_file(config: Config) -> Path:
    return config.root / STATE_FOLDER / "store.sqlite"


def peek_store(config: Config, url: str | None = None) -> Store:
    """The store at `url`, $DRYRIG_STORE or `[store] url`, or else the project's own. Nothing is created or reached."""
    if named := named_url(config, url):
        return Store(_parsed(named, Path.cwd() if url or os.environ.get(VARIABLE) else config.root))
    return Store(sa.URL.create("sqlite", database=str(default_file(config))))


def open_store(config: Config, url: str | None = None) -> Store:
    """The same, ready for use. It holds no connection open."""
    store = peek_store(config, url)
    if store.file == default_file(config):
        make_state_folder(config.root)
        # SQLite would make it with the umask's mode. Its journal takes the mode of this file.
        with writing(store.file):
            if not store.file.exists():
                os.close(open_private(store.file, os.O_RDONLY | os.O_CREAT))
    elif store.file:
        with writing(store.file.parent):
            store.file.parent.mkdir(parents=True, exist_ok=True)
    store.migrate()
    return store


def _parsed(text: str, base: Path) -> sa.URL:
    """No error repeats the URL, since one that cannot be parsed cannot be redacted."""
    try:
        url = sa.make_url(text.strip())
    except (sa.exc.ArgumentError, ValueError):
        raise InvalidInput(f"the store's URL cannot be read; write {_FORMS}") from None
    kind = url.drivername.partition("+")[0]
    if kind in ("postgres", "postgresql"):
        if "@" in f"{url.host}{url.database}":
            raise InvalidInput("the store's URL has more than one @; in a password, write it as %40")
        return url.set(drivername="postgresql+psycopg")
    if kind == "sqlite" and url.database not in (None, "", ":memory:") and not url.host:
        return sa.URL.create("sqlite", database=str(base / str(url.database)))
    raise InvalidInput(f"the store is PostgreSQL or a SQLite file; write {_FORMS}")
