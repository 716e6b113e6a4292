"""The pipeline under test, as configured. Everything is checked here, before any call."""

from __future__ import annotations

import base64
import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, quote_plus, unquote, urlsplit

import msgspec

from dryrig.config import Config, MemoryConfig, PipelineConfig
from dryrig.core.errors import InvalidInput
from dryrig.core.lazy_regex import lazy_pattern
from dryrig.core.redaction import MIN_SECRET_LENGTH, Redactor, secrets_in
from dryrig.core.typos import unknown
from dryrig.core.value_paths import check_path
from dryrig.files.validation import as_json
from dryrig.http.credentials import refuse_unpaired
from dryrig.pipelines.placeholders import (
    CONTROL,
    check_templates,
    fill_headers,
    fill_url,
    pieces_around,
    placeholders,
)
from dryrig.pipelines.turns import Turn, check_placeholders

# Headers that say nothing private, and whose values would be masked all over a report.
_PLAIN_HEADERS = lazy_pattern(r"accept.*|content-type|user-agent|cache-control|connection", re.IGNORECASE)
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_HEADER_NAME = lazy_pattern(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_TOKEN_IN_A_PATH = lazy_pattern(r"(?=.*[0-9A-Z]).{12,}|.{20,}")


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """`settings` and `memory` have their variables filled in, and `remaps` is `settings.fields` made flat."""

    url: str = field(repr=False)
    settings: PipelineConfig = field(repr=False)
    memory: MemoryConfig | None = field(repr=False)
    remaps: dict[str, str]
    # What must not be saved or shown. Credentials are masked even when they are short.
    secrets: frozenset[str] = field(repr=False)
    credentials: frozenset[str] = field(repr=False)

    @property
    def uses_tls(self) -> bool:
        urls = [self.url, *([self.memory.url] if self.memory and self.memory.kind == "zep" else [])]
        return not all(url.startswith("http://") for url in urls)

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @functools.cached_property
    def placeholders(self) -> dict[str, set[str]]:
        """The names of the placeholders in each part of the request that has any."""
        parts = {"the URL": self.url, "pipeline.headers": self.settings.headers, "pipeline.body": self.settings.body}
        return {where: names for where, template in parts.items() if (names := placeholders(template))}

    def check_turn(self, turn: Turn) -> None:
        """Raise InvalidInput unless the turn has a usable value for every placeholder."""
        for where, names in self.placeholders.items():
            check_placeholders(names, turn, where)
        # The values that dryrig adds are always usable.
        self.addressed({name: turn.input.get(name, name) for names in self.placeholders.values() for name in names})

    def addressed(self, values: Mapping[str, Any]) -> Pipeline:
        """The pipeline for one request, with the placeholders of its URL and headers filled in."""
        if self.placeholders.keys() <= {"pipeline.body"}:
            return self
        settings = msgspec.structs.replace(self.settings, headers=fill_headers(self.settings.headers, values))
        return replace(self, url=fill_url(self.url, values), settings=settings)


def pipeline_from(config: Config, url: str | None = None) -> Pipeline:
    """`url` takes the place of the configured one."""
    written, memory = config.settings.pipeline, config.settings.memory
    if not (url or written.url):
        raise InvalidInput("pipeline fixtures need a URL: pass --url, or set `url` under [pipeline] in dryrig.toml")
    if url:
        _checked_url(url.strip())
        refuse_unpaired(config, {"pipeline.headers": written.headers, "pipeline.body": written.body}, url, written.url)
    secrets: set[str] = set()

    def expand(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: expand(item) for key, item in value.items()}
        if isinstance(value, list):
            return [expand(item) for item in value]
        if not isinstance(value, str):
            return value
        secrets.update(config.variables_in(value))
        return config.expand(value)

    url = (url or expand(written.url)).strip()
    parts = _checked_url(url)
    headers = {name: expand(value).strip() for name, value in written.headers.items()}
    _check_headers(headers, parts)
    body = None if written.body is None else expand(as_json(written.body, "pipeline.body"))
    check_templates(url, written.headers, body)
    if written.dialect is not None:
        from dryrig.pipelines.dialects import DIALECTS

        if written.dialect not in DIALECTS:
            raise InvalidInput(f"pipeline.dialect: {unknown('dialect', written.dialect, DIALECTS)}")
    credentials = {*_parts_of(secrets_in(headers).union(secrets_in(dict(parse_qsl(parts.query)))))}
    credentials.update(value.strip() for text in written.headers.values() for value in config.variables_in(text))
    credentials |= {*_login(parts), *(secrets_in(body) & secrets if body else ())}
    secrets.update(_url_secrets(url), _parts_of({v for n, v in headers.items() if not _PLAIN_HEADERS.fullmatch(n)}))
    secrets.update(value for value in secrets_in(body or {}) if not value.startswith("{"))
    if memory and memory.kind == "zep":
        memory = msgspec.structs.replace(memory, url=config.expand(memory.url), key=expand(memory.key).strip())
        if not memory.key and memory.url == MemoryConfig().url:
            raise InvalidInput('[memory] needs a `key` for Zep, the `url` of your own server, or `kind = "body"`')
        credentials.add(memory.key)
    # A placeholder is no secret, but what stands beside it may be.
    secrets, credentials = set(_beside_placeholders(secrets)), set(_beside_placeholders(credentials))
    return Pipeline(
        url=url,
        settings=msgspec.structs.replace(written, headers=headers, body=body),
        memory=memory,
        remaps=remaps_of(written),
        secrets=frozenset(spelling for secret in secrets | credentials for spelling in _spellings(secret)),
        credentials=frozenset(credentials),
    )


def is_safe_to_save(url: str, pipeline: Pipeline) -> bool:
    """Any long step of the path could be a key, even one that is too much like a word to be masked."""
    url = "".join(pieces_around(url))
    is_plain = not _url_secrets(url) and all(len(step) < 12 for step in urlsplit(url).path.split("/"))
    return is_plain and Redactor(pipeline.secrets, pipeline.credentials).text(url) == url


def _url_secrets(url: str) -> set[str]:
    """The login, the values of the query, and any step of the path that looks like a token."""
    parts = _checked_url(url.strip())
    found = {pair.partition("=")[2 if "=" in pair else 0] for pair in parts.query.split("&")} | {parts.fragment}
    found |= {step for step in parts.path.split("/") if _TOKEN_IN_A_PATH.fullmatch(step)}
    found |= {value for _, value in parse_qsl(parts.query)}
    return {*found, *map(unquote, found), *_login(parts)} - {""}


def _checked_url(url: str) -> SplitResult:
    """The URL is never quoted, since it may hold a key."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not CONTROL.search(url):
            parts.hostname.encode("idna")
            return parts
    except ValueError:
        pass
    raise InvalidInput("the pipeline's URL is not valid; write it as http://HOST:PORT/PATH or https://HOST/PATH")


def _check_headers(headers: Mapping[str, str], url: SplitResult) -> None:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise InvalidInput(
                "pipeline.headers: a name holds a character that HTTP does not allow, such as : or a gap"
            )
        if CONTROL.search(value):
            raise InvalidInput(f"pipeline.headers: the value of {name} holds a line break or a control character")
        if name.lower() in _FRAMING_HEADERS:
            raise InvalidInput(f"pipeline.headers: {name} follows from the body, and cannot be set")
        if name.lower() == "authorization" and "@" in url.netloc:
            raise InvalidInput("the pipeline has both a login in its URL and an Authorization header; keep one")


def _login(url: SplitResult) -> set[str]:
    if "@" not in url.netloc:
        return set()
    user, password = unquote(url.username or ""), unquote(url.password or "")
    pairs = (f"{user}:{password}".encode(encoding, "replace") for encoding in ("utf-8", "latin-1"))
    return {password or user, *(base64.b64encode(pair).decode() for pair in pairs)}


def _parts_of(values: set[str]) -> Iterator[str]:
    """A server may echo the token of `Bearer TOKEN`, or the value of one cookie, by itself."""
    for value in values:
        yield value
        yield re.sub(r"^[A-Za-z-]+ +", "", value)
        yield from re.findall(r"\w=\"?([^;,\"\s]+)", value)


def _beside_placeholders(values: set[str]) -> Iterator[str]:
    for value in values:
        if not placeholders(value):
            yield value
        else:
            # A short piece is a prefix such as `Bearer`.
            yield from (piece for piece in pieces_around(value) if len(piece) >= MIN_SECRET_LENGTH)


def _spellings(secret: str) -> set[str]:
    escaped = msgspec.json.encode(secret.encode(errors="replace").decode()).decode()[1:-1]
    encoded = (escape(secret, safe=safe, errors="replace") for escape in (quote, quote_plus) for safe in ("", "/"))
    return {secret, escaped, escaped.replace("/", "\\/"), *encoded}


def remaps_of(settings: PipelineConfig) -> dict[str, str]:
    return dict(_remaps(settings.fields, ""))


def _remaps(table: Mapping[str, Any], start: str) -> Iterator[tuple[str, str]]:
    """TOML reads a dotted key without quotes as nested tables."""
    for key, source in table.items():
        if isinstance(source, dict):
            yield from _remaps(source, f"{start}{key}.")
            continue
        if not isinstance(source, str) or not re.fullmatch(r"[^.\[$*]+(\.[^.\[$*]+)*", start + key):
            raise InvalidInput(f"pipeline.fields: write {start + key!r} as a dotted key, and its value as a path")
        check_path(source)
        yield start + key, source
