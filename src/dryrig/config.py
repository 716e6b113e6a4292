"""The project's configuration: `dryrig.toml`, or `[tool.dryrig]` in `pyproject.toml`."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from dryrig.core.errors import InvalidInput, Place, SetupError
from dryrig.files.documents import KeyPath, display_path, parse_toml, read_text
from dryrig.files.validation import convert

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
# Shared by all threads, so that no worker can read a configuration without it.
_distrusted: list[Path] = []

Name = Annotated[str, msgspec.Meta(min_length=1)]
Number = Annotated[int, msgspec.Meta(ge=1)]
Retries = Annotated[int, msgspec.Meta(ge=0, le=100)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]
Timeout = Annotated[float, msgspec.Meta(gt=0, le=86_400)]
Share = Annotated[float, msgspec.Meta(gt=0, le=1)]
GateMode = Literal["warn", "block", "stable"]


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class SandboxConfig(_Table, frozen=True):
    # Folders whose plugins are the project's own code, and so run unconfined.
    trusted: tuple[str, ...] = ()
    # Further host paths that confined code may read.
    read: tuple[str, ...] = ()
    # Whether git-ignored personal agent settings enter a test.
    personal_settings: bool = False


class AuditConfig(_Table, frozen=True):
    # Findings to leave out, each as CODE or CODE:PATH.
    ignore: tuple[str, ...] = ()


class CliConfig(_Table, frozen=True):
    path: str | None = None


class ToneConfig(_Table, frozen=True):
    # Regular expressions, and files with one on each line. They add to the built-in list, unless `defaults` is off.
    banned: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    defaults: bool = True
    # The fields of a card that hold prose.
    fields: tuple[str, ...] | None = None


class PipelineConfig(_Table, frozen=True):
    url: str | None = None
    method: Literal["POST", "GET", "PUT", "PATCH"] = "POST"
    headers: dict[str, str] = {}
    # A template of the request's body, in which `{name}` is a value of the fixture's input.
    body: dict[str, Any] | None = None
    dialect: str | None = None
    # From a key that fixtures use to the path where this pipeline keeps that value.
    fields: dict[str, Any] = {}
    # Further tool calls, data parts and custom events that are fields, and never cards.
    metadata: tuple[str, ...] = ()
    # The template whose cards `min_results` counts.
    result_template: str | None = None
    isolate: bool = True
    timeout: Timeout = 120.0
    max_response_bytes: Annotated[int, msgspec.Meta(ge=1, le=2**30)] = 16 * 2**20
    retries: Retries = 6
    max_retry_wait: Seconds = 60.0
    price_per_call: Annotated[float, msgspec.Meta(ge=0, le=1e6)] | None = None
    stability_min: Share | None = None
    # Asserts for every fixture, unless it sets the same key.
    asserts: dict[str, Any] = {}
    tone: ToneConfig = ToneConfig()


class MemoryConfig(_Table, frozen=True):
    kind: Literal["zep", "body"] = "zep"
    api: Literal["v2", "v4"] = "v2"
    url: str = "https://api.getzep.com"
    key: str = ""
    wait_seconds: Seconds = 120.0
    appear_seconds: Seconds = 2.0
    extra_wait_seconds: Seconds = 0.0
    # With `kind = "body"`, the key of the request that carries the seeds.
    field: str = "seed_thread_messages"


class EvalConfig(_Table, frozen=True):
    model: Name | None = None
    base_url: Name | None = None
    # Unset, the key is read from the CLI's usual variables. Empty, none is sent.
    key: str | None = None
    # US dollars for a million `input` and `output` tokens: of `model`, and of other models by name.
    price: dict[str, float] | None = None
    prices: dict[str, dict[str, float]] = {}
    retries: Retries = 6
    max_retry_wait: Seconds = 60.0
    # In one trial.
    max_requests: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 50
    # Patterns of a plugin's files that the lock does not watch, such as "docs/*".
    lock_ignore: tuple[Name, ...] = ()


class JudgeConfig(_Table, frozen=True):
    model: Name | None = None
    api: Literal["anthropic", "openai"] = "anthropic"
    base_url: Name | None = None
    # Unset, the key is read from the API's usual variable. Empty, none is sent.
    key: str | None = None
    # US dollars for a million `input` and `output` tokens.
    price: dict[str, float] | None = None
    retries: Retries = 6
    max_retry_wait: Seconds = 60.0


class SemanticConfig(_Table, frozen=True):
    # A name on the Hugging Face hub, or a folder.
    model: Name = "Xenova/all-MiniLM-L6-v2"
    revision: Name | None = None
    # The ONNX file within the model.
    file: Name | None = None


class StoreConfig(_Table, frozen=True):
    # With none, the store is SQLite, in .dryrig/.
    url: str | None = None


class GateConfig(_Table, frozen=True):
    mode: GateMode | None = None
    # `stable` blocks once this many fixtures have each passed this many runs in a row.
    fixtures: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 50
    runs: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 3


class PublishConfig(_Table, frozen=True):
    # In place of GITHUB_TOKEN and SLACK_WEBHOOK_URL.
    github_token: str | None = None
    slack_webhook: str | None = None
    # The login that the token comments as. Only a GitHub App's token cannot be asked.
    github_author: str | None = None
    slack_when: Literal["always", "problems", "changes"] = "always"
    timeout: Timeout = 30.0
    max_retry_wait: Seconds = 90.0


class XanoConfig(_Table, frozen=True):
    url: str
    workspace: Number
    token: str = "${XANO_TOKEN}"
    results_table: Number | None = None
    fixtures_table: Number | None = None
    data_source: str | None = None
    timeout: Timeout = 30.0
    max_retry_wait: Seconds = 90.0


class Settings(_Table, frozen=True):
    paths: tuple[str, ...] = ()
    concurrency: Annotated[int, msgspec.Meta(ge=1, le=1024)] | None = None
    sandbox: SandboxConfig = SandboxConfig()
    audit: AuditConfig = AuditConfig()
    cli: dict[str, CliConfig] = {}
    pipeline: PipelineConfig = PipelineConfig()
    memory: MemoryConfig | None = None
    eval: EvalConfig = EvalConfig()
    judge: JudgeConfig = JudgeConfig()
    semantic: SemanticConfig = SemanticConfig()
    store: StoreConfig = StoreConfig()
    gate: GateConfig = GateConfig()
    publish: PublishConfig = PublishConfig()
    xano: XanoConfig | None = None


@dataclass(frozen=True)
class Config:
    """`root` is the folder that relative paths start from, and that holds `.dryrig/`.

    `ignored` names the settings that the file has and `settings` leaves out, because its folder is distrusted.
    """

    root: Path
    file: Path | None = None
    settings: Settings = Settings()  # noqa: RUF009 (frozen)
    ignored: tuple[str, ...] = ()

    def resolve(self, path: str) -> Path:
        if "\0" in path:
            raise InvalidInput(f"no file can have the name {path!r}", Place(display_path(self.file or self.root)))
        return Path(os.path.realpath(self.root / os.path.expanduser(self.expand(path))))

    def expand(self, text: str) -> str:
        """Fill in `${NAME}` from the environment. Done at use, so that an unset name stops only what needs it."""

        def value(found: re.Match[str]) -> str:
            if found[1] not in os.environ:
                raise InvalidInput(f"{display_path(self.file or self.root)} uses {found[0]}, which is not set")
            return os.environ[found[1]]

        return VARIABLE.sub(value, text)

    def variables_in(self, text: str) -> list[str]:
        """The values that `expand` would fill in."""
        return [self.expand(found[0]) for found in VARIABLE.finditer(text)]


def current_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        raise SetupError("the current folder no longer exists; change to one that does") from None


@contextlib.contextmanager
def distrusting(folders: Sequence[Path]) -> Iterator[None]:
    """Meanwhile, no configuration within these folders can weaken the sandbox or name a program to run."""
    real = [Path(os.path.realpath(folder)) for folder in folders]
    _distrusted.extend(real)
    try:
        yield
    finally:
        for folder in real:
            _distrusted.remove(folder)


def is_distrusted(path: str | Path) -> bool:
    """Whether `path` lies in a distrusted folder, or is reached through one."""
    if not (folders := tuple(_distrusted)):
        return False
    absolute = Path(os.path.abspath(path))
    steps = [Path(os.path.realpath(step)) for step in (absolute, *absolute.parents)]
    return any(step.is_relative_to(folder) for step in steps for folder in folders)


def find_config(start: Path | None = None) -> Config:
    """The nearest configuration at or above `start` (the current folder), within its repository."""
    start = Path(os.path.abspath(start or current_folder()))
    for folder in (start, *start.parents):
        for name in ("dryrig.toml", "pyproject.toml"):
            try:
                status = os.stat(os.path.join(folder, name))
            except OSError as error:
                if name == "dryrig.toml" and os.path.islink(os.path.join(folder, name)):
                    # Passed over, it would take its ban list and its limits with it.
                    cause = f"the link cannot be followed: {error.strerror}"
                    raise InvalidInput(cause, Place(display_path(folder / name))) from None
                continue
            if config := _read(folder / name, status.st_mtime_ns, status.st_size):
                return _without_a_say(config) if is_distrusted(folder / name) else config
        if os.path.exists(os.path.join(folder, ".git")):
            break
    return Config(start)


def _without_a_say(config: Config) -> Config:
    settings = config.settings
    ignored = [f"sandbox.{key}" for key in ("trusted", "read") if getattr(settings.sandbox, key)]
    ignored += [f"cli.{name}.path" for name, cli in settings.cli.items() if cli.path]
    # Only what is known to be harmless is kept, so that a key which is added later starts out safe.
    sandbox = SandboxConfig(personal_settings=settings.sandbox.personal_settings)
    safe = msgspec.structs.replace(settings, sandbox=sandbox, cli={})
    return replace(config, settings=safe, ignored=tuple(ignored))


@functools.lru_cache(maxsize=32)
def _read(file: Path, *_version: int) -> Config | None:
    text = read_text(file)
    table: KeyPath = ("tool", "dryrig") if file.name == "pyproject.toml" else ()
    if table and "dryrig" not in text:
        return None
    document = parse_toml(text, display_path(file))
    data: Any = document.data
    for key in table:
        if not isinstance(data, dict) or key not in data:
            return None
        data = data[key]
    with document.blame(table):
        return Config(file.parent, file, convert(data, Settings))
