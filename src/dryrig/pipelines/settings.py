"""`Pipeline`, the validated settings of the pipeline under test. Everything is checked here, before any call."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, urlsplit

import msgspec

from dryrig.config import Config, MemoryConfig, PipelineConfig
from dryrig.core.errors import InvalidInput
from dryrig.core.patterns.lazy import lazy_pattern
from dryrig.core.secrets.redactor import MIN_SECRET_LENGTH, Redactor, secrets_in
from dryrig.core.typos import unknown
from dryrig.core.value_paths import check_path
from dryrig.files.validation import as_json
from dryrig.http.credentials import reject_unpaired_keys
from dryrig.http.urls import SecretUrl, check_url
from dryrig.pipelines.placeholders import CONTROL, check_templates, fill_headers, fill_url, pieces_around, placeholders
from dryrig.pipelines.turns import SEEDS, PipelineTurn

# These headers are not private, and masking their values would damage reports.
_PLAIN_HEADERS = lazy_pattern(r"accept.*|content-type|user-agent|cache-control|connection", re.IGNORECASE)
# Placeholders besides the input's keys: the whole input, its seeds, the chat history, and a fresh id.
_EXTRA_PLACEHOLDERS = ("input", SEEDS, "messages", "run_id")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_HEADER_NAME = lazy_pattern(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """The pipeline under test, with its variables expanded."""

    url: str = field(repr=False)
    settings: PipelineConfig = field(repr=False)
    memory: MemoryConfig | None = field(repr=False)
    # `settings.fields` as a flat mapping from a dotted key to a path.
    remaps: dict[str, str]
    # What must not be shown, in each form in which a server may echo it. Credentials are masked even when short.
    secrets: frozenset[str] = field(repr=False)
    credentials: frozenset[str] = field(repr=False)

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @functools.cached_property
    def placeholders(self) -> dict[str, set[str]]:
        """The names of the placeholders in each part of the request that has any."""
        parts = {"the URL": self.url, "pipeline.headers": self.settings.headers, "pipeline.body": self.settings.body}
        return {where: names for where, template in parts.items() if (names := placeholders(template))}

    def check_turn(self, turn: PipelineTurn) -> None:
        """Raise InvalidInput unless the turn has a usable value for every placeholder."""
        if not self.placeholders:
            return
        known = {*turn.input, *_EXTRA_PLACEHOLDERS}
        for where, names in self.placeholders.items():
            needed = names | {"query"} if "messages" in names - turn.input.keys() else names
            if missing := needed - known:
                raise InvalidInput(f"{where} needs a value that the input lacks: {unknown('key', min(missing), known)}")
        # The values that dryrig adds are always usable.
        self.addressed({name: turn.input.get(name, name) for names in self.placeholders.values() for name in names})

    def addressed(self, values: Mapping[str, Any]) -> Pipeline:
        """Return the pipeline for one request, with the placeholders of its URL and headers filled in."""
        if self.placeholders.keys() <= {"pipeline.body"}:
            return self
        settings = msgspec.structs.replace(self.settings, headers=fill_headers(self.settings.headers, values))
        return replace(self, url=fill_url(self.url, values), settings=settings)


def pipeline_from(config: Config, url: str | None = None) -> Pipeline:
    """Build the pipeline from the configuration, or raise InvalidInput. `url` overrides the configured one."""
    written = config.settings.pipeline
    if not (url or written.url):
        raise InvalidInput("pipeline fixtures need a URL: pass --url, or set `url` under [pipeline] in dryrig.toml")
    variables: set[str] = set()

    def expand(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: expand(item) for key, item in value.items()}
        if isinstance(value, list):
            return [expand(item) for item in value]
        if not isinstance(value, str):
            return value
        variables.update(config.variables_in(value))
        return config.expand(value)

    final_url = check_url(url or expand(written.url), "the pipeline's URL", lenient=True)
    if url:
        reject_unpaired_keys(
            config, {"pipeline.headers": written.headers, "pipeline.body": written.body}, url, written.url
        )
    headers = {name: expand(value).strip() for name, value in written.headers.items()}
    _check_headers(headers, final_url)
    body = None if written.body is None else expand(as_json(written.body, "pipeline.body"))
    check_templates(final_url, written.headers, body)
    if written.dialect is not None:
        from dryrig.pipelines.responses.reader import DIALECT_NAMES

        if written.dialect not in DIALECT_NAMES:
            raise InvalidInput(f"pipeline.dialect: {unknown('dialect', written.dialect, DIALECT_NAMES)}")

    settings = msgspec.structs.replace(written, headers=headers, body=body)
    secrets, credentials = _find_secrets(final_url, settings, variables)
    credentials.update(value.strip() for text in written.headers.values() for value in config.variables_in(text))
    memory = config.settings.memory
    if memory and memory.kind == "zep":
        memory = msgspec.structs.replace(memory, url=config.expand(memory.url), key=expand(memory.key).strip())
        if not memory.key and memory.url == MemoryConfig().url:
            raise InvalidInput('[memory] needs a `key` for Zep, the `url` of your own server, or `kind = "body"`')
        credentials.add(memory.key)
    secrets = set(_without_placeholders(secrets | variables | credentials))
    return Pipeline(
        url=final_url,
        settings=settings,
        memory=memory,
        remaps=remaps_of(written),
        secrets=frozenset(spelling for secret in secrets for spelling in _spellings(secret)),
        credentials=frozenset(_without_placeholders(credentials)),
    )


def is_safe_to_save(url: str, pipeline: Pipeline) -> bool:
    """Return whether `url` can be written to a run folder, because no part of it could be a key."""
    url = "".join(pieces_around(url))
    is_plain = not SecretUrl(check_url(url, "the pipeline's URL", lenient=True)).may_hold_secret
    return is_plain and Redactor(pipeline.secrets, pipeline.credentials).text(url) == url


def _find_secrets(url: str, settings: PipelineConfig, variables: set[str]) -> tuple[set[str], set[str]]:
    """Return the values of a request that may be secret, and those that are known to be credentials."""
    query = dict(parse_qsl(urlsplit(url).query))
    in_body = secrets_in(settings.body or {})
    credentials = {*_with_parts(secrets_in(settings.headers) | secrets_in(query))}
    credentials |= SecretUrl(url).login_secrets | (in_body & variables)
    private_headers = {value for name, value in settings.headers.items() if not _PLAIN_HEADERS.fullmatch(name)}
    secrets = {*SecretUrl(url).secrets, *_with_parts(private_headers)}
    secrets.update(value for value in in_body if not value.startswith("{"))
    return secrets, credentials


def _check_headers(headers: Mapping[str, str], url: str) -> None:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise InvalidInput(
                "pipeline.headers: a name holds a character that HTTP does not allow, such as a colon or a space"
            )
        if CONTROL.search(value):
            raise InvalidInput(f"pipeline.headers: the value of {name} holds a line break or a control character")
        if name.lower() in _FRAMING_HEADERS:
            raise InvalidInput(f"pipeline.headers: {name} is computed from the body, and cannot be set")
        if name.lower() == "authorization" and "@" in urlsplit(url).netloc:
            raise InvalidInput("the pipeline has both a login in its URL and an Authorization header; keep one")


def _with_parts(values: set[str]) -> Iterator[str]:
    """Yield each value and the parts that a server may echo alone: the token after `Bearer`, or one cookie."""
    for value in values:
        yield value
        yield re.sub(r"^[A-Za-z-]+ +", "", value)
        yield from re.findall(r"\w=\"?([^;,\"\s]+)", value)


def _without_placeholders(values: set[str]) -> Iterator[str]:
    """Yield the values, split at any placeholders. A placeholder is not a secret, but the text around it may be."""
    for value in values:
        if not placeholders(value):
            yield value
        else:
            # A short piece is a prefix such as `Bearer`.
            yield from (piece for piece in pieces_around(value) if len(piece) >= MIN_SECRET_LENGTH)


def _spellings(secret: str) -> set[str]:
    """Return the secret verbatim, and escaped for JSON and for URLs."""
    escaped = msgspec.json.encode(secret.encode(errors="replace").decode()).decode()[1:-1]
    encoded = (escape(secret, safe=safe, errors="replace") for escape in (quote, quote_plus) for safe in ("", "/"))
    return {secret, escaped, escaped.replace("/", "\\/"), *encoded}


def remaps_of(settings: PipelineConfig) -> dict[str, str]:
    """Return `[pipeline.fields]` as a validated mapping from a dotted key to a path."""
    return dict(_remaps(settings.fields, ""))


def _remaps(table: Mapping[str, Any], start: str) -> Iterator[tuple[str, str]]:
    """Flatten the table, because TOML reads an unquoted dotted key as nested tables."""
    for key, source in table.items():
        if isinstance(source, dict):
            yield from _remaps(source, f"{start}{key}.")
            continue
        if not isinstance(source, str) or not re.fullmatch(r"[^.\[$*]+(\.[^.\[$*]+)*", start + key):
            raise InvalidInput(f"pipeline.fields: write {start + key!r} as a dotted key, and its value as a path")
        check_path(source)
        yield start + key, source
