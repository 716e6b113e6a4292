"""`CaseDraft`, a case that is yet to be written, and the ids that mark a written case as dryrig's own."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal

from dryrig.core.text import without_escapes

PINNED = "pinned"
TARGETS = ("hook", "agent", "permissions")
VERBS = {"block": "blocks", "ask": "asks", "approve": "approves", "not-fired": "skips"}

_MAX_LABEL, _MAX_WORDS = 110, 5
_EFFECTS = {"ends_turn": "ends-turn", "rewrites": "rewrites", "to_model": "tells-model", "to_both": "tells"}
_EFFECTS |= {"to_model_later": "tells-model", "to_user": "tells-user", "programs": "runs", "files": "writes"}
_EFFECTS |= {"hosts": "contacts", "exit_code": "fails", "log": "logs"}


@dataclass(frozen=True, kw_only=True)
class CaseDraft:
    """A case as plain data, without its source."""

    subject: str  # The hook or component that it is about. Its id starts with this.
    target: Literal["hook", "agent", "permissions"] = "hook"
    arguments: dict[str, Any] = field(default_factory=dict)  # The section, to which `source_key` is added.
    checks: list[Any] = field(default_factory=list)
    source_key: Literal["plugin", "plugin_dir", "project"] = "plugin"
    description: str = ""
    cli: str = ""  # Set only in an audit for several CLIs.
    shows_error: bool = False  # The case fails until a reported error is fixed.
    failure: str = ""  # Why there is no case.


def pin_of(case: Any) -> dict[str, Any] | None:
    """Return the value of a case's first check `pinned`."""
    checks = case.checks if isinstance(case, CaseDraft) else case.get("checks") or ()
    pins = (check[PINNED] for check in checks if isinstance(check, dict) and PINNED in check)
    return next(({"decision": pin} if isinstance(pin, str) else pin for pin in pins), None)


def case_id(prefix: str, subject: str, pin: dict[str, Any] | None, section: dict[str, Any], attempt: int = 0) -> str:
    """Return the id of a case. It follows from the case alone, so no other case changes it."""
    is_answer = pin and "decision" in pin
    label = f"{prefix}/{subject[:_MAX_LABEL]}" + (f"/{_summary(pin)}" if pin and is_answer else "")
    start = f"{label}-{_digest([pin if is_answer else None, section.get('sandbox'), attempt])}"
    return start + _digest(start)


def is_generated(written_id: object) -> bool:
    """Return whether dryrig made an id. It ends in a checksum, so a copy under another id is the user's own."""
    return isinstance(written_id, str) and "/" in written_id and written_id[-3:] == _digest(written_id[:-3])


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", text.lower()).strip("-.")


def _summary(pin: dict[str, Any]) -> str:
    effect = next((key for key in _EFFECTS if key in pin), "")
    verb = VERBS.get(pin["decision"]) or _EFFECTS.get(effect, "is-silent")
    value = pin.get(effect, "")
    text = " ".join(value) if isinstance(value, dict | list) and effect != "rewrites" else value
    words = (
        re.findall(r"[a-z]{2,20}", re.sub(r"\{\w+\}", " ", without_escapes(text)).lower())
        if isinstance(text, str)
        else []
    )
    return "-".join([verb, *words[:_MAX_WORDS]])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:3]
