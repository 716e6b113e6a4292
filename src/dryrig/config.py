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
from msgspec import Meta

from dryrig.core.errors import InvalidInput, Place, SetupError
from dryrig.files.documents import KeyPath, display_path, parse_toml, read_text
from dryrig.files.validation import convert

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
# Shared by all threads, so that no worker can read a configuration without it.
_distrusted: list[Path] = []

Name = Annotated[str, Meta(min_length=1)]
Number = Annotated[int, Meta(ge=1)]
Retries = Annotated[int, Meta(ge=0, le=100)]
Seconds = Annotated[float, Meta(ge=0, le=86_400)]
Timeout = Annotated[float, Meta(gt=0, le=86_400)]
Share = Annotated[float, Meta(gt=0, le=1)]
GateMode = Literal["warn", "block", "stable"]
MAX_BUDGET = 1000


def _doc(description: str) -> Meta:
    """Describe a key for the JSON Schema and the configuration reference."""
    return Meta(description=description)


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the configuration file."""


# Several tables have these keys.
_ModelRetries = Annotated[Retries, _doc("How often a request is sent again. Only a 429 or 529 is retried.")]
_RetryWait = Annotated[Seconds, _doc("The total seconds that one request may wait for rate limits.")]
_RequestTimeout = Annotated[Timeout, _doc("The seconds allowed for one request.")]


class SandboxConfig(_Table, frozen=True):
    """`[sandbox]`: what runs outside the sandbox, and what sandboxed code may read.

    An audit ignores `trusted` and `read` in a file that comes with the audited code.
    """

    trusted: Annotated[
        tuple[str, ...],
        _doc("Folders of your own code, which runs unsandboxed. Plugins in their subfolders are not covered."),
    ] = ()
    read: Annotated[
        tuple[str, ...], _doc("Extra paths that sandboxed code may read; never the home folder or a folder above it.")
    ] = ()
    personal_settings: Annotated[bool, _doc("Whether agent settings that git ignores are used in a test.")] = False


class AuditConfig(_Table, frozen=True):
    """`[audit]`: the settings of `dryrig audit`."""

    ignore: Annotated[tuple[str, ...], _doc("Findings to leave out, each as `CODE` or `CODE:PATH`.")] = ()
    budget: Annotated[
        float, Meta(gt=0, le=MAX_BUDGET), _doc("A factor on the number of runs in which hooks are explored.")
    ] = 1


class CoverageConfig(_Table, frozen=True):
    """`[coverage]`: what `dryrig run --coverage` and `pytest --dryrig-coverage` count, and how much must be covered."""

    fail_under: Annotated[
        Annotated[float, Meta(ge=0, le=100)] | None,
        _doc("Fail if less than this percentage of the components and hook lines, counted together, is covered."),
    ] = None
    source: Annotated[
        tuple[Name, ...],
        _doc("The plugins and projects to count, such as `plugins/*`. Default: those that the cases load."),
    ] = ()
    omit: Annotated[
        tuple[Name, ...], _doc("Patterns of files whose lines and components are not counted, such as `vendor/*`.")
    ] = ()


class CliConfig(_Table, frozen=True):
    """`[cli.NAME]`: an agent CLI, where NAME is `claude`, `codex` or another adapter's name.

    An audit ignores this table in a file that comes with the audited code.
    """

    path: Annotated[
        str | None,
        _doc("The program. `$DRYRIG_CLAUDE` or `$DRYRIG_CODEX` overrides it. Default: the extra's copy, then `PATH`."),
    ] = None


class ToneConfig(_Table, frozen=True):
    """`[pipeline.tone]`: the list of banned phrases. A list given here applies to every fixture."""

    banned: Annotated[
        tuple[str, ...], _doc("Regular expressions to add to the list, such as `['\\bcircle back\\b']`.")
    ] = ()
    files: Annotated[tuple[str, ...], _doc("Files with one regular expression on each line.")] = ()
    defaults: Annotated[bool, _doc("Whether to keep the built-in list.")] = True
    fields: Annotated[
        tuple[str, ...] | None, _doc("The fields of a card that hold prose. Default: `why` and `content`.")
    ] = None


class PipelineConfig(_Table, frozen=True):
    """`[pipeline]`: the HTTP pipeline that fixtures are sent to."""

    url: Annotated[str | None, _doc("Where fixtures are sent. It may hold placeholders. `--url` overrides it.")] = None
    method: Annotated[
        Literal["POST", "GET", "PUT", "PATCH"],
        _doc("`POST`, `PUT`, `PATCH`, or `GET`, which sends the body as the query."),
    ] = "POST"
    headers: Annotated[dict[str, str], _doc("Headers for each request. Values may hold placeholders.")] = {}
    body: Annotated[
        dict[str, Any] | None, _doc("A template of the request, sent instead of the fixture's `input`.")
    ] = None
    dialect: Annotated[str | None, _doc("The response format. Default: detected from the response.")] = None
    fields: Annotated[
        dict[str, Any], _doc("For each key that fixtures use, the path where this pipeline keeps it.")
    ] = {}
    metadata: Annotated[
        tuple[str, ...], _doc("Extra paths, events, tool calls and data parts that are neither text nor cards.")
    ] = ()
    result_template: Annotated[str | None, _doc("The template whose cards `min_results` counts.")] = None
    isolate: Annotated[bool, _doc("Whether each trial gets fresh thread and user ids.")] = True
    timeout: Annotated[Timeout, _doc("The seconds allowed for one whole call.")] = 120.0
    max_response_bytes: Annotated[int, Meta(ge=1, le=2**30), _doc("A longer response is an error.")] = 16 * 2**20
    retries: Annotated[Retries, _doc("How often a call is sent again. Only a 429 is retried.")] = 6
    max_retry_wait: Annotated[Seconds, _doc("The total seconds that one call may wait for rate limits.")] = 60.0
    price_per_call: Annotated[
        Annotated[float, Meta(ge=0, le=1e6)] | None,
        _doc("The cost in US dollars of a call that reports no `usage.cost`."),
    ] = None
    stability_min: Annotated[
        Share | None,
        _doc(
            "The share of a fixture's trials that must get the same class. Default: all, or as many as the pass rate "
            "requires."
        ),
    ] = None
    asserts: Annotated[dict[str, Any], _doc("Asserts for every fixture, unless the fixture sets the same key.")] = {}
    tone: Annotated[ToneConfig, _doc("The list of banned phrases.")] = ToneConfig()


class MemoryConfig(_Table, frozen=True):
    """`[memory]`: how seed messages reach the pipeline."""

    kind: Annotated[Literal["zep", "body"], _doc("`zep`, or `body` to send the messages in the request.")] = "zep"
    api: Annotated[Literal["v2", "v4"], _doc("The version of Zep's API: `v2` or `v4`.")] = "v2"
    url: Annotated[str, _doc("Zep's address.")] = "https://api.getzep.com"
    key: Annotated[str, _doc("Zep's key, such as `${ZEP_API_KEY}`.")] = ""
    wait_seconds: Annotated[Seconds, _doc("The time allowed to ingest the seeds, and each earlier turn.")] = 120.0
    appear_seconds: Annotated[Seconds, _doc("The time allowed for a pipeline to store a turn after answering.")] = 2.0
    extra_wait_seconds: Annotated[Seconds, _doc("A pause after ingestion, for search to catch up.")] = 0.0
    field: Annotated[str, _doc("With `body`, the key that holds the messages.")] = "seed_thread_messages"


class EvalConfig(_Table, frozen=True):
    """`[eval]`: the real model of `dryrig eval`.

    A provider's key, here or under `[judge]`, is sent only to that provider or to the URL that it is paired with.
    """

    model: Annotated[
        Name | None,
        _doc(
            "The model, as the endpoint names it. An arm's model, `--model` and a case's model override it, in that "
            "order."
        ),
    ] = None
    base_url: Annotated[
        Name | None,
        _doc(
            "The endpoint, with or without `/v1`. Default: `ANTHROPIC_BASE_URL`, or else Anthropic. For OpenRouter, "
            "use `https://openrouter.ai/api`."
        ),
    ] = None
    key: Annotated[
        str | None,
        _doc(
            "The API key; an empty string sends none. Default: `ANTHROPIC_API_KEY` and `ANTHROPIC_AUTH_TOKEN`, or "
            "else a subscription's `CLAUDE_CODE_OAUTH_TOKEN`."
        ),
    ] = None
    price: Annotated[
        dict[str, float] | None,
        _doc(
            "US dollars for a million tokens, as `{ input = 3, output = 15 }`, and optionally `cache_read` and "
            "`cache_write`."
        ),
    ] = None
    prices: Annotated[
        dict[str, dict[str, float]],
        _doc("The prices of an arm's or a subagent's model, by name: `{ small = { input = 1, output = 5 } }`."),
    ] = {}
    retries: _ModelRetries = 6
    max_retry_wait: _RetryWait = 60.0
    max_requests: Annotated[int, Meta(ge=1, le=1000), _doc("More requests in one trial are an error.")] = 50
    lock_ignore: Annotated[
        tuple[Name, ...], _doc("Patterns of a plugin's files that the lock ignores, such as `docs/*`.")
    ] = ()


class JudgeConfig(_Table, frozen=True):
    """`[judge]`: the model that grades rubrics."""

    model: Annotated[Name | None, _doc("`--judge-model` overrides it. Default: the model under test.")] = None
    api: Annotated[Literal["anthropic", "openai"], _doc("`anthropic`, or `openai` for the chat API.")] = "anthropic"
    base_url: Annotated[Name | None, _doc("The judge's endpoint. `--judge-url` overrides it.")] = None
    key: Annotated[
        str | None,
        _doc(
            "The API key; an empty string sends none. Default: `ANTHROPIC_API_KEY`, `ANTHROPIC_AUTH_TOKEN` or "
            "`OPENAI_API_KEY`, depending on the API. A subscription's token is rejected."
        ),
    ] = None
    price: Annotated[dict[str, float] | None, _doc("US dollars for a million tokens, as under `[eval]`.")] = None
    retries: _ModelRetries = 6
    max_retry_wait: _RetryWait = 60.0


class SemanticConfig(_Table, frozen=True):
    """`[semantic]`: the embedding model of the `similar` check."""

    model: Annotated[
        Name,
        _doc(
            "A name on the Hugging Face hub, or a folder, with a `tokenizer.json`. The default model is English, 23 "
            "MB, and downloaded at first use."
        ),
    ] = "Xenova/all-MiniLM-L6-v2"
    revision: Annotated[Name | None, _doc("Pins a version on the hub.")] = None
    file: Annotated[
        Name | None,
        _doc("The ONNX file. Default: one of `onnx/model_quantized.onnx`, `onnx/model.onnx` and `model.onnx`."),
    ] = None


class StoreConfig(_Table, frozen=True):
    """`[store]`: the database that keeps the history of runs."""

    url: Annotated[
        str | None,
        _doc(
            "`postgresql://...` or `sqlite:///FILE`. `--store` and `$DRYRIG_STORE` override it. Default: "
            "`.dryrig/store.sqlite`."
        ),
    ] = None


class GateConfig(_Table, frozen=True):
    """`[gate]`: when failures block a build."""

    mode: Annotated[
        GateMode | None, _doc("`warn`, `block` or `stable`. `--gate` overrides it. Default: failures block.")
    ] = None
    fixtures: Annotated[
        int, Meta(ge=1, le=1_000_000), _doc("`stable` blocks once this many cases have been stable.")
    ] = 50
    runs: Annotated[
        int,
        Meta(ge=1, le=1000),
        _doc("A case is stable once it has passed this many runs in a row, with the same input and class."),
    ] = 3


class PublishConfig(_Table, frozen=True):
    """`[publish]`: the GitHub and Slack settings of `dryrig publish`."""

    github_token: Annotated[str | None, _doc("Used instead of `GITHUB_TOKEN` or `GH_TOKEN`.")] = None
    slack_webhook: Annotated[str | None, _doc("Used instead of `SLACK_WEBHOOK_URL`.")] = None
    github_author: Annotated[str | None, _doc("With a GitHub App's token, the app's login, as `NAME[bot]`.")] = None
    slack_when: Annotated[
        Literal["always", "problems", "changes"],
        _doc(
            "When to post. `problems` posts unless every case passed. `changes` posts if more than noise differs from"
            " the baseline, or the run did not finish; with no baseline it acts as `problems`."
        ),
    ] = "always"
    timeout: _RequestTimeout = 30.0
    max_retry_wait: _RetryWait = 90.0


class XanoConfig(_Table, frozen=True):
    """`[xano]`: the Xano workspace that results are published to and fixtures are synced with."""

    url: Annotated[str, _doc("The instance, as `https://INSTANCE.xano.io`.")]
    workspace: Annotated[Number, _doc("The workspace's number.")]
    token: Annotated[str, _doc("A token for the Metadata API.")] = "${XANO_TOKEN}"
    results_table: Annotated[Number | None, _doc("The number of the table that results go to.")] = None
    fixtures_table: Annotated[Number | None, _doc("The number of the table that fixtures are synced with.")] = None
    data_source: Annotated[str | None, _doc("A data source other than the live one, such as `test`.")] = None
    timeout: _RequestTimeout = 30.0
    max_retry_wait: _RetryWait = 90.0


class Settings(_Table, frozen=True):
    """The top level of the configuration."""

    paths: Annotated[
        tuple[str, ...],
        _doc("The files and folders of cases. Default: `fixtures/`, `docs/fixtures/` and every `*.dryrig.*` file."),
    ] = ()
    concurrency: Annotated[
        Annotated[int, Meta(ge=1, le=1024)] | None, _doc("How many trials run at once. Default: 4.")
    ] = None
    sandbox: Annotated[SandboxConfig, _doc("The sandbox.")] = SandboxConfig()
    audit: Annotated[AuditConfig, _doc("The audit.")] = AuditConfig()
    coverage: Annotated[CoverageConfig, _doc("Coverage.")] = CoverageConfig()
    cli: Annotated[dict[str, CliConfig], _doc("The agent CLIs, by name.")] = {}
    pipeline: Annotated[PipelineConfig, _doc("The pipeline under test.")] = PipelineConfig()
    memory: Annotated[MemoryConfig | None, _doc("The pipeline's memory service.")] = None
    eval: Annotated[EvalConfig, _doc("The real model of evals.")] = EvalConfig()
    judge: Annotated[JudgeConfig, _doc("The model that grades rubrics.")] = JudgeConfig()
    semantic: Annotated[SemanticConfig, _doc("The embedding model.")] = SemanticConfig()
    store: Annotated[StoreConfig, _doc("The history database.")] = StoreConfig()
    gate: Annotated[GateConfig, _doc("When failures block a build.")] = GateConfig()
    publish: Annotated[PublishConfig, _doc("GitHub and Slack.")] = PublishConfig()
    xano: Annotated[XanoConfig | None, _doc("The Xano workspace.")] = None


@dataclass(frozen=True)
class Config:
    """A project's settings, with `${NAME}` not yet expanded, and where they came from."""

    # The folder that relative paths start from, and that holds `.dryrig/`.
    root: Path
    file: Path | None = None
    settings: Settings = Settings()  # noqa: RUF009 (frozen)
    # The keys of the file that `settings` leaves out because its folder is distrusted.
    ignored: tuple[str, ...] = ()

    def resolve(self, path: str) -> Path:
        """Return the real path for a path in the settings, with `~` and variables expanded."""
        if "\0" in path:
            raise InvalidInput(f"no file can have the name {path!r}", Place(display_path(self.file or self.root)))
        return Path(os.path.realpath(self.root / os.path.expanduser(self.expand(path))))

    def expand(self, text: str) -> str:
        """Fill in `${NAME}` from the environment. Call it on use, so that an unset name stops only what needs it."""

        def value(found: re.Match[str]) -> str:
            if found[1] not in os.environ:
                raise InvalidInput(f"{display_path(self.file or self.root)} uses {found[0]}, which is not set")
            return os.environ[found[1]]

        return VARIABLE.sub(value, text)

    def variables_in(self, text: str) -> list[str]:
        """Return the values that `expand` would fill in."""
        return [self.expand(found[0]) for found in VARIABLE.finditer(text)]


def current_folder() -> str:
    """Return the working directory. Raises SetupError if it was deleted."""
    try:
        return os.getcwd()
    except OSError:
        raise SetupError("the current folder no longer exists; change to one that does") from None


@contextlib.contextmanager
def distrusting(folders: Sequence[Path]) -> Iterator[None]:
    """Within the block, no configuration in these folders can weaken the sandbox or name a program to run."""
    real = [Path(os.path.realpath(folder)) for folder in folders]
    _distrusted.extend(real)
    try:
        yield
    finally:
        for folder in real:
            _distrusted.remove(folder)


def is_distrusted(path: str | Path) -> bool:
    """Return whether `path` is in a distrusted folder, or is reached through one."""
    if not (folders := tuple(_distrusted)):
        return False
    absolute = Path(os.path.abspath(path))
    steps = [Path(os.path.realpath(step)) for step in (absolute, *absolute.parents)]
    return any(step.is_relative_to(folder) for step in steps for folder in folders)


def find_config(start: Path | None = None) -> Config:
    """Return the nearest configuration at or above `start` (the current folder), within its repository."""
    start = Path(os.path.abspath(start or current_folder()))
    for folder in (start, *start.parents):
        for name in ("dryrig.toml", "pyproject.toml"):
            try:
                status = os.stat(os.path.join(folder, name))
            except OSError as error:
                if name == "dryrig.toml" and os.path.islink(os.path.join(folder, name)):
                    # Skipping the file would silently drop its banned phrases and limits.
                    cause = f"the link cannot be followed: {error.strerror}"
                    raise InvalidInput(cause, Place(display_path(folder / name))) from None
                continue
            if config := _read(folder / name, status.st_mtime_ns, status.st_size):
                return _without_unsafe_settings(config) if is_distrusted(folder / name) else config
        if os.path.exists(os.path.join(folder, ".git")):
            break
    return Config(start)


def _without_unsafe_settings(config: Config) -> Config:
    settings = config.settings
    ignored = [f"sandbox.{key}" for key in ("trusted", "read") if getattr(settings.sandbox, key)]
    ignored += [f"cli.{name}.path" for name, cli in settings.cli.items() if cli.path]
    # Keep only the keys known to be harmless, so that a key added later is safe by default.
    sandbox = SandboxConfig(personal_settings=settings.sandbox.personal_settings)
    safe = msgspec.structs.replace(settings, sandbox=sandbox, cli={})
    return replace(config, settings=safe, ignored=tuple(ignored))


@functools.lru_cache(maxsize=32)
def _read(file: Path, *_version: int) -> Config | None:
    """Read a file, or return None if it has no dryrig table. `_version` makes the cache notice a change."""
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
