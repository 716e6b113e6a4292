"""Texts and states close to those of a run, for the thorough search."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

import regex

from dryrig.explore.observation import Compared, FileUsed
from dryrig.explore.programs import does_work, is_runtime
from dryrig.explore.run import Run
from dryrig.explore.scenario import Scenario
from dryrig.explore.slots import Slot
from dryrig.explore.state import file_address

_SCRIPTS = {"sh": "#!/bin/sh\necho sample\nexit {}\n", "py": "print('sample')\nraise SystemExit({})\n"}
_SCRIPTS |= dict.fromkeys(("js", "mjs", "cjs"), "console.log('sample');\nprocess.exit({});\n")


def can_be_a_case(scenario: Scenario) -> bool:
    """A program that is a part of the hook's own logic, such as jq, may be missing but never answers otherwise."""
    faked = (name for name, answer in scenario.fake_programs.items() if answer != {"installed": False})
    return not scenario.assumed and all(does_work([name], "") or is_runtime(name) for name in faked)


def is_a_word_of(step: Compared, run: Run) -> bool:
    return step.subject != run.text and step.subject in run.text.split()


def changed_state(old: Scenario, new: Scenario) -> list[object]:
    """Return the parts of its state in which a scenario differs from another."""
    parts = ((address, new.get(address[0])) for address in new.state)
    return [
        (address, holder[address[1]] if address[1:] else len(holder))
        for address, holder in parts
        if (holder[address[1]] != old.get(address[0]).get(address[1]) if address[1:] else holder != old.get(address[0]))
    ]


def with_scripts(run: Run) -> Iterator[Scenario]:
    """The audit makes up no code, but a pinned case may: a script of the user's that the hook runs if it is there."""
    for step in run.observation.of(FileUsed):
        text = _SCRIPTS.get(step.path.rpartition(".")[2])
        address = file_address(step.path, run)
        if text and address and not step.found and step.use == "test" and "*" not in step.path:
            yield from (run.scenario.put(address, text.format(status)) for status in (0, 1))


def words_in(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]{2,}|--|[^\x00-\x7f]", text.lower()))


def matched_part(step: Compared) -> str:
    if step.operator == "regex":
        with contextlib.suppress(regex.error, TimeoutError):
            return found[0] if (found := regex.search(step.pattern, step.subject, timeout=0.05)) else step.subject
    return step.subject if step.operator in ("glob", "regex") else step.pattern


def near_misses(slot: Slot, part: str) -> Iterator[str]:
    """Yield a slot's text with the part that matched a little longer, and a little shorter."""
    text, part = slot.text, part.strip()
    if not part or part not in text:
        part = text.strip()
    start = text.rfind(part)
    words = part.split()
    for changed in (f"{part}x", " ".join(words[:-1]) if words[2:] else "", part[:-1], f"x{part}"):
        if changed:
            yield text[:start] + changed + text[start + len(part) :]
