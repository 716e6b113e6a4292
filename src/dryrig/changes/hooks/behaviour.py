"""What a run of a hook does, as one text for each kind of effect, and the passages in which two such texts differ."""

from __future__ import annotations

import difflib
import json
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from dryrig.changes.result import ChangeKind
from dryrig.explore.observation import ProgramUsed
from dryrig.explore.programs import does_work
from dryrig.explore.run import Run
from dryrig.explore.scenario import leaves

# An effect's kind, and the path if it is that of a file.
Aspect = tuple[ChangeKind, str]
Behaviour = dict[Aspect, str]

FIRES: Aspect = ("fires", "")
DECISION: Aspect = ("decision", "")
# The decisions from the strictest to the loosest. `allow` leaves the call to the permission rules.
DECISIONS = ("end the turn", "deny", "block", "ask", "allow", "approve")
# Only a run with instruments shows these.
TRACED: tuple[Aspect, ...] = (("program", ""), ("file", ""))
_TOKEN = re.compile(r"\w+|\s+|.")
_LINE_NUMBER = re.compile(r"(?<=line )\d+|(?<=: )\d+(?=: )|(?<=\.[cm]js:)[\d:]+|(?<=\.[jt]s:)[\d:]+")
# A file with a time or an id in its name is the same file in the next run.
_NUMBERED = re.compile(r"\b[\da-f]{8}-[-\da-f]{27}|\d[-\d_:T]{3,}\d")
# The id of a commit follows from all its files, so it differs whenever any file of a project does.
_COMMIT = re.compile(r"\b(?:[\da-f]{40}|(?=[a-f]*\d)[\da-f]{7,12})\b")
_MAX_ALIGNED = 4_000


class Passage(NamedTuple):
    """A place where two texts differ. `span` and `other_span` are its characters in the first and in the second."""

    old: str
    new: str
    span: range
    other_span: range


def behaviour_of(run: Run | None, *, is_guard: bool, has_commits: bool) -> Behaviour:
    """Return the effects of a run. None stands for a hook that does not fire. `has_commits` masks commits' ids."""
    if run is None:
        return {DECISION: "allow"}
    effect, crash = run.effect, _crash(run)
    decisions = (effect.halted, effect.blocked and is_guard, effect.blocked, effect.asked, not effect.approved, True)
    told = "\n".join(filter(None, (effect.model_text, effect.later_text)))
    rewrites = effect.updated_input not in (None, run.payload.get("tool_input"))
    calls = (step for step in run.observation.of(ProgramUsed) if not step.is_lookup and does_work(step.argv, run.root))
    behaviour: Behaviour = {
        FIRES: "fires",
        DECISION: DECISIONS[decisions.index(True)],
        ("crash", ""): crash,
        ("rewrite", ""): json.dumps(effect.updated_input, sort_keys=True, ensure_ascii=False) if rewrites else "",
        ("host", ""): "\n".join(sorted(set(run.hosts))),
        ("program", ""): "\n".join(sorted({" ".join([os.path.basename(c.argv[0]), *c.argv[1:]]) for c in calls})),
        ("file", ""): "\n".join(
            sorted(_NUMBERED.sub("…", path) for path in run.side_effects if path not in run.written)
        ),
    }
    for state in run.changed_files:
        behaviour["file", _NUMBERED.sub("…", state.path)] = (
            "(deleted)" if state.change == "deleted" else state.text or "(written)"
        )
    if not crash:
        reason = told or effect.user_text if effect.stops else ""
        behaviour["reason", ""], behaviour["context", ""] = reason, "" if effect.stops else told
        behaviour["message", ""] = "" if effect.user_text in reason else effect.user_text.replace(reason, "", 1).strip()
        behaviour["output", ""] = "\n".join(_without_effect(run))
    return {aspect: _COMMIT.sub("…", text) if has_commits else text for aspect, text in behaviour.items() if text}


def _crash(run: Run) -> str:
    """A stack's frames move with every edit, so only the error itself is kept."""
    if run.abandoned or run.timed_out:
        return "times out"
    if not run.effect.crash:
        return ""
    errors = re.findall(r"(?m)^[\w.]*(?:Error|Exception)\b.*", run.stderr) or run.stderr.splitlines()
    return _LINE_NUMBER.sub("N", ": ".join([f"exits with {run.exit_code}", *errors[-1:]]))


def _without_effect(run: Run) -> Iterator[str]:
    """Yield what a run printed that neither the model nor the user gets, other than in a log."""
    effect = run.effect
    if run.exit_code and not effect.stops:
        yield f"exits with {run.exit_code}"
    shown = "\n".join((effect.model_text, effect.later_text, effect.user_text))
    for text in (run.stdout, run.stderr):
        try:
            document = json.loads(text) if text is run.stdout and text.startswith("{") else None
        except (ValueError, RecursionError):
            document = None
        if document is not None:
            lost = (item for _, item in leaves(document) if isinstance(item, str) and item.strip() not in shown)
            yield from (item for item in lost if effect.lost_codes and (" " in item or not shown.strip()))
        elif text not in shown:
            yield _LINE_NUMBER.sub("N", text)


def differing(old: Behaviour, new: Behaviour) -> list[Aspect]:
    return [aspect for aspect in old | new if old.get(aspect) != new.get(aspect)]


def _common_length(first: list[str], second: list[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def passages(old: str, new: str) -> list[Passage]:
    """Return the passages in which two texts differ, word by word."""
    first, second = _TOKEN.findall(old), _TOKEN.findall(new)
    head = _common_length(first, second)
    tail = _common_length(first[head:][::-1], second[head:][::-1])
    inner = first[head : len(first) - tail], second[head : len(second) - tail]
    if len(inner[0]) + len(inner[1]) > _MAX_ALIGNED:
        # Aligning words takes quadratic time, and whole lines are few.
        inner = "".join(inner[0]).splitlines(keepends=True), "".join(inner[1]).splitlines(keepends=True)
    found, offset = [], sum(map(len, first[:head]))
    other_offset = offset
    for tag, start, end, other_start, other_end in difflib.SequenceMatcher(str.isspace, *inner, False).get_opcodes():
        removed, added = "".join(inner[0][start:end]), "".join(inner[1][other_start:other_end])
        if tag != "equal":
            spans = range(offset, offset + len(removed)), range(other_offset, other_offset + len(added))
            found.append(Passage(removed, added, *spans))
        offset, other_offset = offset + len(removed), other_offset + len(added)
    return found
