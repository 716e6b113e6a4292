"""Telling an edit to a case from an edit to its labels, which changes the fingerprint too but no outcome."""

from __future__ import annotations

import zlib
from typing import NamedTuple

from dryrig.cases.case import Case, fingerprint_of

_LABELS = ("tags", "description", "$schema")


class Version(NamedTuple):
    """`content` and `labels` are hashes of the two parts of the case as written. An older run has neither."""

    fingerprint: str = ""
    content: str = ""
    labels: str = ""

    def is_same_case(self, other: Version) -> bool:
        if self.fingerprint == other.fingerprint:
            return True
        # If the labels are the same as well, a setting of the project changed the fingerprint, and that is an edit.
        return self.content == other.content != "" and self.labels != other.labels


def content_and_labels(case: Case) -> tuple[str, str]:
    written = case.written
    labels = {key: written[key] for key in _LABELS if key in written}
    content = {key: value for key, value in written.items() if key not in labels} if labels else written
    return fingerprint_of(content), f"{zlib.crc32(ascii(labels).encode()):08x}"
