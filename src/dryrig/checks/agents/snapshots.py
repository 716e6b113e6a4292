"""`snapshot_of`: all that a run did which anybody could notice, as plain data without the run's own paths and ids."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from dryrig.core.errors import InvalidInput
from dryrig.core.events import Egress, FileState, HookFiring, ProgramCall, SentEvent
from dryrig.core.home_record import is_incidental
from dryrig.core.templates import map_texts
from dryrig.core.trace import Trace

NOT_FIRED = "not-fired"
_BLOCKING_STATUS = 2
# The fields of a payload that differ in each run, with their placeholders.
_GENERATED = {"transcript_path": "{transcript}", "session_id": "{session_id}"}
_GENERATED |= dict.fromkeys(("tool_use_id", "prompt_id", "turn_id"), "{id}")


def snapshot_of(trace: Trace) -> dict[str, Any]:
    """Return what the check `pinned` compares. In a hook session, the answer is that to the last event."""
    if trace.snapshot is not None:
        return trace.snapshot
    if trace.target != "hook":
        raise InvalidInput("pinned needs a hook's run, an agent case with `describe`, or a table with `calls`")
    last = max((index for index, event in enumerate(trace.events) if isinstance(event, SentEvent)), default=0)
    firings = [event for event in trace.events[last:] if isinstance(event, HookFiring)]
    states = [*trace.of_type(FileState), *(trace.home.files if trace.home else ())]
    changed = (state for state in states if state.change != "unchanged" and state.kind != "folder")
    values = {
        **_answer(firings),
        "files": {
            state.path: None if state.change == "deleted" else state.text or ""
            for state in sorted(changed, key=lambda state: state.path)
            if not is_incidental(state.path)
        },
        "programs": sorted(" ".join([call.name, *call.args]) for call in trace.of_type(ProgramCall)),
        "hosts": sorted({attempt.host for attempt in trace.of_type(Egress)}),
    }
    return dict(map_texts(_placeholder_writer(trace), {key: value for key, value in values.items() if value}))


def _answer(firings: list[HookFiring]) -> dict[str, Any]:
    effects = [firing.effect for firing in firings]
    decisions = {
        NOT_FIRED: not firings,
        "block": any(effect.blocked for effect in effects),
        "ask": any(effect.asked for effect in effects),
        "approve": any(effect.approved for effect in effects),
        "continue": True,
    }

    def joined(field: str) -> str:
        return "\n".join(filter(None, (getattr(effect, field).strip() for effect in effects)))

    to_model, to_user = joined("model_text"), joined("user_text")
    statuses = [firing.exit_code for firing in firings if firing.exit_code not in (0, _BLOCKING_STATUS)]
    return {
        "decision": next(name for name, is_taken in decisions.items() if is_taken),
        "crash": joined("crash"),
        "ends_turn": any(effect.halted for effect in effects),
        "exit_code": next(iter(statuses), None),
        **({"to_both": to_model} if to_model == to_user else {"to_model": to_model, "to_user": to_user}),
        "to_model_later": joined("later_text"),
        "rewrites": next((effect.updated_input for effect in effects if effect.updated_input), None),
        "ignored": sorted({code for effect in effects for code in effect.misread_codes}),
        "log": "\n".join(text for firing in firings for text in _undelivered(firing)),
    }


def _undelivered(firing: HookFiring) -> Iterator[str]:
    effect = firing.effect
    delivered = f"{effect.model_text}\n{effect.user_text}\n{effect.later_text}"
    for stream in (firing.stdout, firing.stderr):
        if (text := (stream or "").strip()) and not text.startswith("{") and text[:200] not in delivered:
            yield text


def _placeholder_writer(trace: Trace) -> Callable[[str], str]:
    """Return a function that puts a placeholder for each path and id of a run."""
    names = {trace.cwd: "{cwd}", trace.home_folder: "{home}"}
    names |= {path: f"{{{name}}}" for name, path in trace.folders.items()}
    for firing in trace.of_type(HookFiring):
        with contextlib.suppress(ValueError):
            payload = json.loads(firing.stdin or "")
            names |= {payload[key]: name for key, name in _GENERATED.items() if len(payload.get(key) or "") > 8}
    values = sorted(filter(None, names), key=len, reverse=True)
    # A path counts only as a whole, but an id is often a part of a file's name.
    spellings = (
        rf"(?:(?<![\w./-])|(?<=\\n)|(?<=://)){re.escape(value)}(?![\w-])" if value[0] == "/" else re.escape(value)
        for value in values
    )
    pattern = re.compile("|".join(spellings))
    return lambda text: pattern.sub(lambda found: names[found[0]], text)
