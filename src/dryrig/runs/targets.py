"""The identity of what a run tested: a pipeline, real models, and CLI versions.

Outcomes that differ between two targets are not flakiness.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from dryrig.core.endpoints import THIS_MACHINE
from dryrig.core.secrets.redactor import Redactor, secrets_in
from dryrig.pipelines.settings import Pipeline, is_safe_to_save

# All loopback addresses get this name, whatever the port, since a server started for a run takes any free one.
_LOCALHOST = "localhost"
_MODEL_HEADER = re.compile("model|deployment|variant", re.IGNORECASE)


class TargetIdentity(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a run tested. A part that no case used is empty, and then agrees with any value."""

    # The name from `pipeline_name`.
    pipeline: str = ""
    models: tuple[str, ...] = ()
    # The models' endpoint, if `--base-url` gave one.
    endpoint: str = ""
    # The version of each CLI, by name.
    clis: dict[str, str] = {}

    @property
    def name(self) -> str:
        clis = (f"{cli} {version}" for cli, version in sorted(self.clis.items()))
        models = ", ".join(self.models) + (f" at {self.endpoint}" if self.endpoint else "")
        return ", ".join(filter(None, (self.pipeline, models, *clis)))

    @property
    def address(self) -> str:
        """The pipeline's short name, which is all that dryrig 0.1 saved."""
        address = self.pipeline.partition(" ")[0]
        return _LOCALHOST if is_on_this_machine(address) else address

    def for_kind(self, kind: str) -> TargetIdentity:
        """Return the parts that a case of this kind depends on. A hook case runs without a CLI."""
        if kind == "pipeline":
            return TargetIdentity(pipeline=self.pipeline)
        return TargetIdentity() if kind == "hook" else msgspec.structs.replace(self, pipeline="")

    def includes(self, other: TargetIdentity) -> bool:
        """Return whether a run against `other` belongs to this target's history."""
        if self.pipeline and other.pipeline not in ("", self.pipeline, self.address):
            return False
        if self.endpoint and other.endpoint not in ("", self.endpoint):
            return False
        if any(self.clis.get(cli, version) != version for cli, version in other.clis.items()):
            return False
        # Cases may name their own models, so a part of the suite uses a subset of the models.
        fewer, more = sorted((self.models, other.models), key=len)
        return set(fewer) <= set(more)

    def agrees_with(self, other: TargetIdentity) -> bool:
        return self.includes(other) or other.includes(self)

    def completed(self, others: Iterable[TargetIdentity]) -> TargetIdentity:
        """Return a copy with each missing part taken from the first of `others` that agrees with the rest."""
        target = self
        for other in others:
            if target.includes(other):
                target = TargetIdentity(
                    pipeline=target.pipeline or other.pipeline,
                    models=max(target.models, other.models, key=len),
                    endpoint=target.endpoint or other.endpoint,
                    clis=other.clis | target.clis,
                )
        return target


def endpoint_of(saved_base_url: str | None) -> str:
    """Return the name of a model endpoint. A saved URL holds no key."""
    try:
        url = urlsplit(saved_base_url or "")
    except ValueError:
        return ""
    host = _LOCALHOST if url.hostname in THIS_MACHINE else url.netloc.lower()
    return host + url.path.rstrip("/")


def pipeline_name(pipeline: Pipeline | None) -> str:
    """Return the name of a pipeline: its address, and hashes of the query, headers and body that may choose a model.

    Keys and tokens are excluded, since a new key still reaches the same pipeline.
    """
    if not pipeline:
        return ""
    name = _address_of(pipeline)
    query = [pair for pair in sorted(parse_qsl(urlsplit(pipeline.url).query)) if not secrets_in(dict([pair]))]
    headers = {key.lower(): value for key, value in pipeline.settings.headers.items() if _MODEL_HEADER.search(key)}
    options = (query, _without_secrets(headers))
    if any(options):
        name += f"?{_short_hash(json.dumps(options, sort_keys=True))}"
    if body := pipeline.settings.body:
        model = body.get("model")
        if not isinstance(model, str) or Redactor(pipeline.secrets, pipeline.credentials).text(model) != model:
            model = ""
        name += f" {model[:60]}#{_short_hash(json.dumps(_without_secrets(body), sort_keys=True))}"
    return name


def is_on_this_machine(name: str) -> bool:
    """Return whether a name from `pipeline_name` is that of a local pipeline."""
    return name.startswith(f"{_LOCALHOST}/")


def _address_of(pipeline: Pipeline) -> str:
    """Return the pipeline's host and path, with a hash in place of any part that may hold a key."""
    url = urlsplit(pipeline.url)
    path = url.path.rstrip("/").replace(" ", "%20")
    if url.hostname in THIS_MACHINE:
        if is_safe_to_save(f"http://{_LOCALHOST}{path}", pipeline):
            return _LOCALHOST + (path or "/")
        return f"{_LOCALHOST}/#{_short_hash(path)}"
    host = pipeline.host.lower()
    if is_safe_to_save(f"http://{pipeline.host}{path}", pipeline):
        return host + path
    shown_host = host if is_safe_to_save(f"http://{pipeline.host}", pipeline) else ""
    return f"{shown_host}#{_short_hash(host + path)}"


def _without_secrets(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _without_secrets(item)
        for key, item in value.items()
        if not (isinstance(item, str) and item in secrets_in({key: item}))
    }


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]
