"""The hashes that tell whether a case, or what it was tested against, has changed since a run.

Run folders and locks store these hashes, so their values must never change.

A *setup* is what a case is tested against, apart from its own text. Each trial stores it as named hashes, such as
`checks=1f0c files=9ab2`.
"""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from dryrig.cases.case import Case, fingerprint_of

# The parts of a setup, and how a message names each.
SETUP_PARTS = {
    "checks": "the checks, a schema or a ban list",
    "turns": "the earlier turns",
    "models": "the model or the judge",
    "endpoints": "the endpoint of the model or the judge",
    "cli": "the CLI's version",
    "files": "the plugin's files or a script",
    "local": "a file that git ignores, or that is outside the project",
    "pipeline": "the pipeline's URL, headers or variables",
    "credentials": "the pipeline's URL, headers or variables",
}
_LABEL_KEYS = ("tags", "description", "$schema")


def digest(value: Any) -> str:
    """Return a short hash of a value. Anything that is not JSON is hashed by its repr."""
    return hashlib.sha256(_encode(value)).hexdigest()[:16]


def secret_digest(value: Any) -> str:
    """Return a hash of a value that may hold a password: slow to compute, and too short to confirm many guesses."""
    return hashlib.pbkdf2_hmac("sha256", _encode(value), b"dryrig", 10_000, dklen=4).hex()


def _encode(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, default=repr).encode()


def parse_setup(setup: str) -> dict[str, str]:
    """Return the parts of a setup. One that dryrig 0.1 saved is a single hash or empty, and has none."""
    return dict(part.split("=", 1) for part in setup.split() if "=" in part)


def format_setup(parts: Mapping[str, str]) -> str:
    return " ".join([f"{name}={parts[name]}" for name in sorted(parts)])


def describe_setup_changes(old: str, new: str, parts: Iterable[str]) -> list[str]:
    """Describe each of `parts` that both setups have, and that differs between them."""
    before, after = parse_setup(old), parse_setup(new)
    return [SETUP_PARTS[name] for name in parts if name in before and name in after and before[name] != after[name]]


class CaseVersion(NamedTuple):
    """The hashes of one version of a case. A run of dryrig 0.1 has only the fingerprint."""

    fingerprint: str = ""
    content: str = ""
    labels: str = ""

    def is_same_case(self, other: CaseVersion) -> bool:
        """Return whether the two versions differ in their labels at most, which changes no outcome."""
        if self.fingerprint == other.fingerprint:
            return True
        # If the labels are equal too, a project setting changed the fingerprint, which counts as an edit.
        return self.content == other.content != "" and self.labels != other.labels


def content_and_labels(case: Case) -> tuple[str, str]:
    """Return the hashes for `CaseVersion.content` and `CaseVersion.labels`."""
    data = case.written
    labels = {key: data[key] for key in _LABEL_KEYS if key in data}
    content = {key: value for key, value in data.items() if key not in labels} if labels else data
    return fingerprint_of(content), f"{zlib.crc32(ascii(labels).encode()):08x}"
