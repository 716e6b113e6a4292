"""Hashes of where a case's calls go. They include no credentials."""

from __future__ import annotations

import os
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from dryrig.config import VARIABLE, Config
from dryrig.core.secrets.names import SecretHint, hint_of
from dryrig.runs.hashes import digest


class Address(NamedTuple):
    """The hashes of a setting: as it is configured, and as it resolves here, if its variables are set."""

    configured: str
    effective: str | None

    @classmethod
    def of_constant(cls, value: Any) -> Address:
        return cls(digest(value), digest(value))

    @classmethod
    def of_setting(cls, value: Any) -> Address:
        expanded = _expand(value)
        return cls(digest(value), None if expanded is None else digest(expanded))

    @classmethod
    def of_url(cls, configured: str | None, override: str | None, *, is_a_model: bool = False) -> Address:
        """Hash a URL. `override` is the value of an option, or "" if one was given whose value is not known."""
        url = _expand(configured) if override is None else override
        return cls(_hash_url(configured or "", is_a_model), _hash_url(url, is_a_model) if url else None)

    def differs_from(self, other: Address) -> bool:
        if self.effective and other.effective:
            return self.effective != other.effective
        return self.configured != other.configured


def pipeline_addresses(config: Config, url: str | None) -> dict[str, Address]:
    """Return the addresses of the pipeline, where `url` is the value of `--url`. The lock stores the keys."""
    settings, memory = config.settings.pipeline, config.settings.memory
    headers = {name.lower(): value for name, value in settings.headers.items()}
    return {
        "the pipeline's URL": Address.of_url(settings.url, url),
        "the set of the pipeline's headers": Address.of_constant(sorted(headers)),
        "the pipeline's body": Address.of_setting(settings.body or {}),
        "[memory]": Address.of_setting([memory.kind, memory.api, memory.url] if memory else []),
        **{f"the header {name}": Address.of_setting(value) for name, value in headers.items() if not _is_secret(name)},
    }


def _hash_url(url: str, is_a_model: bool) -> str:
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return digest(url)
    # A model's base URL may be given with or without `/v1`.
    path = parts.path.rstrip("/").removesuffix("/v1") if is_a_model else parts.path or "/"
    query = [pair for pair in parse_qsl(parts.query, keep_blank_values=True) if hint_of(pair[0]) is SecretHint.NONE]
    return digest([parts.scheme, parts.netloc.rpartition("@")[2].lower(), path, sorted(query)])


def _expand(value: Any) -> Any:
    """Expand every variable that does not hold a secret. Returns None if one of those is not set."""
    if isinstance(value, dict):
        return _expand(sorted(map(list, value.items())))
    if isinstance(value, list):
        items: list[Any] = [[] if item is None else _expand(item) for item in value]
        return None if None in items else items
    if not isinstance(value, str):
        return value
    if any(name not in os.environ and not _is_secret(name) for name in VARIABLE.findall(value)):
        return None
    return VARIABLE.sub(lambda match: match[0] if _is_secret(match[1]) else os.environ[match[1]], value)


def _is_secret(name: str) -> bool:
    return hint_of(name) in (SecretHint.LIKELY, SecretHint.STRONG)
