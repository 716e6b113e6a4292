"""Hashes of where a case's calls go: the pipeline, the model and the judge. They hold no credential."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from dryrig.cases.case import Case
from dryrig.checks.graded import Rubric, graded_among, own_judges
from dryrig.config import VARIABLE, Config
from dryrig.core.secret_names import Hint, hint_of
from dryrig.evals.digests import digest
from dryrig.runs.folder import Selection

_JUDGE_VARIABLES = {"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}
_USUAL = "the provider's own"


class Address(NamedTuple):
    """A hash of what the configuration says, and one of what that or an option comes to, if it is known here."""

    written: str
    effective: str | None

    @classmethod
    def of(cls, value: Any) -> Address:
        """For a value that has no variables."""
        return cls(digest(value), digest(value))

    def differs_from(self, other: Address) -> bool:
        if self.effective and other.effective:
            return self.effective != other.effective
        return self.written != other.written


def pipeline_addresses(config: Config, url: str | None) -> dict[str, Address]:
    """`url` is what `--url` gave, or empty for one that was given but is not known."""
    settings, memory = config.settings.pipeline, config.settings.memory
    headers = {name.lower(): value for name, value in settings.headers.items()}
    found = {
        "the pipeline's URL": _address(settings.url, url),
        "the set of the pipeline's headers": Address.of(sorted(headers)),
        "the pipeline's body": _value(settings.body or {}),
        "[memory]": _value([memory.kind, memory.api, memory.url] if memory else []),
    }
    return found | {f"the header {name}": _value(value) for name, value in headers.items() if not _is_secret(name)}


def model_addresses(case: Case, config: Config, selection: Selection) -> Iterator[tuple[str, Address]]:
    from dryrig.agents.registry import adapter_for

    def endpoint(written: str | None, given: str | None, variable: str) -> Address:
        if given is None and not written:
            # Where the lock is checked, an endpoint that is not named is not known.
            given = os.environ.get(variable, "").strip() or ("" if selection.from_lock else _USUAL)
        return _address(written, given, is_a_model=True)

    own, judge = config.settings.eval.base_url, config.settings.judge
    for arm, setup in case.experiment.setups.items() if case.experiment else ():
        variable = getattr(adapter_for(setup.spec.cli), "endpoint_variable", "")
        yield f"the endpoint of {arm or 'the model'}", endpoint(own, selection.base_url, variable)
    for model in own_judges(case.every_check):
        yield f"the endpoint of {model.name}", endpoint(None, model.base_url, _JUDGE_VARIABLES["anthropic"])
    if any(isinstance(check, Rubric) and not check.judge for check in graded_among(case.every_check)):
        follows_the_model = not (selection.judge_url or judge.base_url) and judge.api == "anthropic"
        written, given = (own, selection.base_url) if follows_the_model else (judge.base_url, selection.judge_url)
        yield "the judge's endpoint", endpoint(written, given, _JUDGE_VARIABLES[judge.api])
        yield "the judge's API", Address.of(judge.api)


def _address(written: str | None, given: str | None, *, is_a_model: bool = False) -> Address:
    def hashed(url: str) -> str:
        try:
            parts = urlsplit(url.strip())
        except ValueError:
            return digest(url)
        # A model's base URL may be given with `/v1` or without.
        path = parts.path.rstrip("/").removesuffix("/v1") if is_a_model else parts.path or "/"
        query = [pair for pair in parse_qsl(parts.query, keep_blank_values=True) if hint_of(pair[0]) is Hint.NONE]
        return digest([parts.scheme, parts.netloc.rpartition("@")[2].lower(), path, sorted(query)])

    url = _filled(written) if given is None else given
    return Address(hashed(written or ""), hashed(url) if url else None)


def _value(written: Any) -> Address:
    filled = _filled(written)
    return Address(digest(written), None if filled is None else digest(filled))


def _filled(written: Any) -> Any:
    """With each variable but those that hold a secret. None if one of them is not set."""
    if isinstance(written, dict):
        return _filled(sorted(map(list, written.items())))
    if isinstance(written, list):
        items: list[Any] = [[] if item is None else _filled(item) for item in written]
        return None if None in items else items
    if not isinstance(written, str):
        return written
    if any(name not in os.environ and not _is_secret(name) for name in VARIABLE.findall(written)):
        return None
    return VARIABLE.sub(lambda found: found[0] if _is_secret(found[1]) else os.environ[found[1]], written)


def _is_secret(name: str) -> bool:
    return hint_of(name) in (Hint.LIKELY, Hint.STRONG)
