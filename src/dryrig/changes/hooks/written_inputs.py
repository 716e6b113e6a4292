"""The inputs that a change brings with it: those in its tests, its documents, its comments and its own values."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dryrig.changes.hooks.edits import Edits
from dryrig.explore.examples import glob_example, regex_examples
from dryrig.explore.hints import COMMAND_OR_PATH, TEST_PATH, strings_in
from dryrig.explore.scenario import HookEvent
from dryrig.explore.script import Script
from dryrig.explore.sources import Sources
from dryrig.explore.written_events import written_events

_MAX_FILES, _MAX_BYTES, _MAX_TEXTS, _MAX_LENGTH = 30, 400_000, 120, 200
_KEY = re.compile(r"\s*([\w-]+) *[:)]")
_COMMENT = re.compile(r"(?:^|\s)(?:#|//|\*)\s(.*)")
_EXAMPLE = re.compile(r"""`([^`]+)`|"([^"]+)"|(?<!\w)'([^']+)'|(?:e\.g\.,?|like|such as) ([^(),]+)""")


class WrittenInputs(NamedTuple):
    """Whole events and single texts, the likeliest first."""

    events: list[HookEvent]
    texts: list[str]


class ChangedTests:
    """The lines that a change adds to or removes from tests, fixtures and documents."""

    def __init__(
        self, old: Sources, new: Sources, changed: Iterable[str], nearby: Mapping[str, tuple[str, str]]
    ) -> None:
        self._old, self._new, self._nearby = old, new, nearby
        paths = [path for path in changed if TEST_PATH.search(path.lower()) or path.lower().endswith(".md")]
        self._paths = sorted(paths, key=lambda path: (path.endswith(".md"), path))[:_MAX_FILES]

    @functools.cached_property
    def inputs(self) -> WrittenInputs:
        events: list[HookEvent] = []
        ranked: list[tuple[bool, bool, bool, str]] = []
        own = [(path, (self._old.text(path), self._new.text(path))) for path in self._paths]
        for path, (old, new) in [*own, *self._nearby.items()][:_MAX_FILES]:
            for text, other in ((new, old), (old, new)):
                known = [event for _, event in written_events(other)]
                events += (event for _, event in written_events(_own_lines(text, other)) if event not in known)
                known_texts = {string for _, string in strings_in(path, other, _MAX_BYTES)}
                found = [item for item in strings_in(path, text, _MAX_BYTES) if item[1] not in known_texts]
                last_in_line = dict(found)
                for line, string in found:
                    is_label = string != last_in_line[line] and not path.endswith(".md")
                    ranked.append((path.endswith(".md"), not COMMAND_OR_PATH.fullmatch(string), is_label, string))
        texts = [item[-1] for item in sorted(ranked, key=lambda item: item[:-1])]
        return WrittenInputs(events, list(dict.fromkeys(texts))[:_MAX_TEXTS])


def texts_of_code(scripts: Sequence[Script], others: Sequence[Script], edits: Edits) -> list[str]:
    """Return texts that match what one side has changed, and then the examples in its new comments."""
    kinds = {item.text: item.kind for script in scripts for item in script.constants}
    tested = [item for script in scripts for item in script.constants if item.is_tested]
    known = {item.text for script in others for item in script.constants}
    texts = [item.text for item in tested if item.text not in known]
    texts += [value.text for value in (*edits.values, *edits.neighbours) if not value.is_number]
    # The key in front of a changed value, or the label of its branch, often names the input.
    lines = {script.path: script.text.split("\n") for script in scripts}
    starts = (lines[at.file][at.number - 1] for at, *_ in edits.values if at.file in lines)
    texts += [found[1] for found in map(_KEY.match, starts) if found]
    examples = [example for text in dict.fromkeys(texts) for example in _examples(text, kinds.get(text, ""))]
    other_text = "\n".join(script.text for script in others)
    # A tweak to a program in a string, such as awk's, often names its input.
    programs = (value.text for value in edits.values if value.at in edits.tweaks and not value.is_number)
    examples += [word for text in programs for word in re.findall(r"[\w./-]{3,}", text) if word not in other_text][:8]
    comments = _COMMENT.findall("\n".join(_own_lines(script.text, other_text) for script in scripts))
    examples += ["".join(groups) for comment in comments for groups in _EXAMPLE.findall(comment)]
    return [text for text in dict.fromkeys(examples) if text.strip() and len(text) <= _MAX_LENGTH][:_MAX_TEXTS]


def _examples(text: str, kind: str) -> Iterator[str]:
    if kind == "regex" or (not kind and re.search(r"\\[sSbwd.]|\.[*+]|\(.*\|.*\)|^\^", text)):
        yield from regex_examples(text)
    elif kind == "glob":
        yield glob_example(text)
    elif text.count(" ") < 4 and "\n" not in text:  # A longer text is a message.
        yield text.strip("'")


def _own_lines(text: str, other: str) -> str:
    """Return the stretches of a text around the lines that the other lacks."""
    known, lines = set(other.split("\n")), text.split("\n")
    near = {index + offset for index, line in enumerate(lines) if line not in known for offset in range(-3, 4)}
    return "\n".join(line for index, line in enumerate(lines) if index in near)
