"""Texts that one version's pattern matches and the other's does not. Finding them takes no run."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from dryrig.explore.examples import regex_examples
from dryrig.explore.observation import Compared
from dryrig.explore.solver import examples_of, holds

_MAX_EXAMPLES, _MAX_CANDIDATES, _MAX_WITNESSES, _MAX_WORDS = 40, 3_000, 4, 8
_AROUND = (
    "x{}",
    "{}x",
    "{} x",
    "x {}",
    "echo x && {}",
    "{}; x",
    "x/{}",
    "{}/x",
    "{}.x",
    "x-{}",
    "{}-x",
    "x\n{}",
    '"{}"',
)


def witnesses(test: Compared, rivals: Sequence[Compared]) -> list[str]:
    """Return texts on which `test` and the likest of `rivals` disagree. Those that no rival matches come first."""
    rival = max(rivals, key=lambda other: _likeness(test.pattern, other.pattern), default=None)
    if rival and _likeness(test.pattern, rival.pattern) < 0.5:
        rival = None
    found = (
        text
        for text in islice(_candidates(test, rival), _MAX_CANDIDATES)
        if holds(test, text) and not (rival and holds(rival, text))
    )
    texts = list(dict.fromkeys(islice(found, 10 * _MAX_WITNESSES if rival else _MAX_WITNESSES)))
    return sorted(texts, key=lambda text: any(holds(other, text) for other in rivals))[:_MAX_WITNESSES]


def _likeness(first: str, second: str) -> float:
    return difflib.SequenceMatcher(None, first[:300], second[:300]).quick_ratio()


def _examples(test: Compared) -> list[str]:
    return regex_examples(test.pattern, _MAX_EXAMPLES) if test.operator == "regex" else examples_of(test)


def _pieces(test: Compared) -> set[str]:
    """Return the words of a pattern, and its stretches of plain text."""
    text = re.sub(r"\\[a-zA-Z][*+?]?|\\", "", re.sub(r"\\s[*+]?", " ", test.pattern))
    return {*re.findall(r"-*\w[\w.-]*|[/.~-]", text), *map(str.strip, re.findall(r"[\w./~-][\w ./~-]+", text))}


def _candidates(test: Compared, rival: Compared | None) -> Iterator[str]:
    examples = _examples(test)
    yield from examples
    if not rival:
        return
    examples = list(dict.fromkeys([*examples[:8], *_examples(rival)[:8]]))
    # What only one pattern names may be what it excludes, as in a lookahead, which no example of it has.
    words = [*sorted(_pieces(test) ^ _pieces(rival), key=lambda word: (-len(word), word))[:_MAX_WORDS], "-x", "x"]
    for example in examples:
        yield from (form.format(example) for form in _AROUND)
        yield from (example.upper(), example.title(), example.replace(" ", "  "), example.replace(" ", "\t"))
    for example in examples:
        gaps = [0, *(found.start() for found in re.finditer(r"(?<=\w)\W|$", example))]
        for word in words:
            for gap in gaps:
                head, tail = example[:gap], example[gap:]
                yield from (f"{head} {word}{tail}".lstrip(), f"{head}{word}{tail}", f"{head}{word} {tail}".rstrip())
                yield from (f"{head}.{word}{tail}", f"{head}-{word}{tail}", f"{head} --{word}{tail}")
