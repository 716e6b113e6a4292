"""Inputs that need no instrument: from a hook's constants, from its repository's tests, and from its sibling hooks."""

from __future__ import annotations

import os
import posixpath
import random
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from dryrig.explore.events import FILE_TARGETS, EventFactory
from dryrig.explore.examples import glob_example, regex_examples
from dryrig.explore.moves import GUESSED, RETRY, SUPPLIED, Move
from dryrig.explore.observation import FileUsed
from dryrig.explore.run import Run
from dryrig.explore.runner import Runner
from dryrig.explore.scenario import HookEvent, Scenario
from dryrig.explore.script import Constant

_MAX_TEXTS, _MAX_LENGTH, _MAX_COMBINED = 60, 200, 3_000
_MAX_EARLIER = 4
_FOREIGN_LITERAL = re.compile(r"""(?P<q>["'])(?P<text>[^"'\n]{2,200})(?P=q)|[~(,]\s*m?/(?P<regex>(?:\\.|[^/\n\\])+)/""")
_UNTIDY_LINE = "\tan indented line with a space at its end "


def texts_of(runner: Runner, constants: Sequence[Constant]) -> list[str]:
    """Return texts that may make a hook act, the likeliest first. Code in other languages is searched for literals."""
    foreign = [
        Constant(0, match["regex"] or match["text"], "regex" if match["regex"] else "text", is_tested=True)
        for text in runner.foreign_code
        for match in _FOREIGN_LITERAL.finditer(text)
    ]
    tested = sorted((item for item in (*foreign, *constants) if item.is_tested), key=lambda item: item.kind == "text")
    texts: dict[str, None] = {}
    for constant in tested:
        if len(texts) >= _MAX_TEXTS:
            break
        examples = regex_examples(constant.text, 3) if constant.kind == "regex" else [constant.text]
        texts |= dict.fromkeys(filter(_is_usable, map(glob_example, examples) if constant.kind == "glob" else examples))
    return list(texts)


def _is_usable(text: str) -> bool:
    # An unbalanced quote would make a command that no model sends, and a hook may fairly fail on that.
    is_balanced = text.count('"') % 2 == text.count("'") % 2 == 0 and not text.endswith("\\")
    return 1 < len(text) <= _MAX_LENGTH and is_balanced and text.isprintable() and any(map(str.isalpha, text))


def with_texts(bases: Sequence[Scenario], texts: Sequence[str], events: EventFactory, cost: float) -> Iterator[Move]:
    """Yield a move with all the texts at once, and then one for each."""
    lengths = accumulate(len(text) + len(" ; ") for text in texts)
    together = [text for text, length in zip(texts, lengths, strict=True) if length < _MAX_COMBINED]
    content = "\n".join([*together, _UNTIDY_LINE])
    for base in bases if texts else ():
        is_file = events.target(base.event) in FILE_TARGETS
        if event := events.with_text(base.event, None if is_file else " ; ".join(together), content):
            yield Move(base.replace(event=event), ("texts", base.key, content), cost, kind="combined")
        for index, text in enumerate(_as_paths(texts) if is_file else texts):
            if event := events.with_text(base.event, text):
                yield Move(base.replace(event=event), ("text", base.key, text), cost + 1 + index / 4)


def _as_paths(texts: Sequence[str]) -> list[str]:
    paths = [text for text in texts if " " not in text]
    # A word is often only the extension or the folder of the path that a hook looks for.
    return [*paths, *(f"example{path}" if path[0] == "." else f"{path.strip('/')}/notes.txt" for path in paths)]


def with_events(hinted: Sequence[HookEvent], base: HookEvent, events: EventFactory) -> Iterator[Move]:
    """Yield a move for each event of the repository's own, with what a real CLI would not send left out."""
    for index, hint in enumerate(hinted):
        event = {**base, **events.real_part(hint)}
        if event != base and events.is_possible(event):
            yield Move(Scenario(event=event), ("hint", index), GUESSED - 1 + index / 2)


def with_earlier_event(run: Run, runner: Runner, siblings: Sequence[Runner]) -> Iterator[Move]:
    """Yield moves in which another hook, or this one, has run before and may have left a file that was missing."""
    missing = [step for step in run.observation.of(FileUsed) if not step.found and step.use != "write"]
    if run.scenario.earlier:
        return
    found: dict[bytes, Move] = {}
    for name, step in {posixpath.basename(step.path.rstrip("*/")): step for step in missing}.items():
        writers = [other for other in siblings if other is not runner and other.mentions(name)]
        events = [event for other in writers for event in other.ordinary[:1]]
        if any(os.path.basename(path) == name for path in run.side_effects):
            events.append(run.event)
        for event in events:
            scenario = run.scenario.replace(earlier=(runner.events.about_code(event),))
            goal = ("earlier", event["hook_event_name"], event.get("tool_name"), name)
            found.setdefault(
                scenario.key,
                Move(scenario, goal, SUPPLIED + len(found) * RETRY / 2, step.at, position=len(run.observation.steps)),
            )
    yield from list(found.values())[:_MAX_EARLIER]


def spliced(runs: Sequence[Run], texts: Sequence[str], events: EventFactory, rng: random.Random) -> Move:
    """Return a random mix of what worked so far: one run's state, another's event, and some of the texts."""
    first, second = rng.choice(runs), rng.choice(runs)
    words = [second.text] * rng.randint(0, 1) + rng.sample(list(texts), min(len(texts), rng.randint(0, 3)))
    rng.shuffle(words)
    separator = "/" if events.target(second.event) in FILE_TARGETS else " "
    event = events.with_text(second.event, separator.join(words)) if words else second.event
    return Move(first.scenario.replace(event=event or second.event), object(), 0, kind="combined")
