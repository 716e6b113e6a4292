"""`Edits`: the statements and values that one version of a hook has and the other lacks. Layout is no edit."""

from __future__ import annotations

import difflib
import functools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dryrig.explore.observation import Line
from dryrig.explore.script import Script, Token

_NEAR_LINES, _MAX_RIVALS, _MAX_ALIGNED = 2, 60, 6_000
_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"(?!\s*:)|'[^']*'|(?<![\w."])\d+(?:\.\d+)?(?![\w."])""")


class Value(NamedTuple):
    """A string or number in the code, or in a file that the code reads."""

    at: Line
    text: str
    is_number: bool = False
    is_swapped: bool = False  # It takes the place of another in a statement that is otherwise the same.


@dataclass
class Edits:
    """One side's part of a change.

    Attributes:
        lines: The statements that are new, changed or reordered, or that run on a changed condition.
        values: The values that are new where they stand.
        neighbours: The strings beside those, such as the pattern in a row of a table whose action has changed.
    """

    lines: set[Line] = field(default_factory=set)
    values: list[Value] = field(default_factory=list)
    neighbours: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class _Statement:
    at: Line
    depth: int
    parent: _Statement | None
    is_recorded: bool
    tokens: list[Token] = field(default_factory=list)

    @functools.cached_property
    def words(self) -> tuple[str, ...]:
        return tuple(token.text for token in self.tokens)

    @functools.cached_property
    def context(self) -> tuple[str, ...]:
        """What it runs under. An `else` means nothing without its `if`."""
        parent = self.parent
        return (*(() if parent.is_recorded else parent.context), *parent.words) if parent else ()

    @functools.cached_property
    def key(self) -> int:
        return hash((self.context, self.words))

    @property
    def literals(self) -> list[Token]:
        return [token for token in self.tokens if token.role in ("string", "number")]

    @property
    def skeleton(self) -> list[str]:
        return [token.text for token in self.tokens if token.role not in ("string", "number")]


def code_edits(old: Sequence[Script], new: Sequence[Script]) -> tuple[Edits, Edits]:
    """Return the edits of each side. Code that only moves to another file is not among them."""
    before, after = ([item for script in scripts for item in _statements(script)] for scripts in (old, new))
    removed, added = _changed(before, after), _changed(after, before)
    return _edits(removed, added, after), _edits(added, removed, before)


def _edits(changed: list[_Statement], rivals: list[_Statement], others: list[_Statement]) -> Edits:
    edits = Edits({item.at for item in changed if item.is_recorded})
    known = {token.text for item in others for token in item.literals}
    for statement in changed:
        rival = _counterpart(statement, rivals)
        is_swap = bool(rival and rival.skeleton == statement.skeleton)
        literals = statement.literals
        new = _unmatched(literals, rival.literals) if rival else [item for item in literals if item.text not in known]
        lines = {token.line + offset for token in new for offset in range(-_NEAR_LINES, _NEAR_LINES + 1)}
        near = (token for token in literals if token.line in lines and token.role == "string" and token not in new)
        for tokens, values in ((new, edits.values), (near if rival else (), edits.neighbours)):
            values += (
                Value(Line(statement.at.file, token.line), token.text, token.role == "number", is_swap)
                for token in tokens
            )
    return edits


def data_edits(path: str, own: str, other: str) -> Edits:
    """Return the edits of a file that a hook reads, such as a list of patterns or a text that it prints."""
    values, others = _data_values(path, own), _data_values(path, other)
    kept = _kept([value.text for value in values], [value.text for value in others])
    new = [value for index, value in enumerate(values) if index not in kept]
    lines = {value.at.number + offset for value in new for offset in range(-_NEAR_LINES, _NEAR_LINES + 1)}
    return Edits(set(), new, [values[index] for index in sorted(kept) if values[index].at.number in lines])


def _data_values(path: str, text: str) -> list[Value]:
    values: list[Value] = []
    for number, line in enumerate(text.split("\n"), start=1):
        if not path.endswith((".json", ".jsonl", ".yaml", ".yml", ".toml")):
            texts = [line.strip()]
        elif not (texts := list(map(_unquoted, _QUOTED.findall(line)))) and not line.lstrip().startswith("#"):
            texts = [line.strip(" \t\r-,{}[]")]
        is_number = re.compile(r"[\d.]+").fullmatch
        values += (Value(Line(path, number), text, bool(is_number(text)), True) for text in texts if text)
    return values


def _unquoted(text: str) -> str:
    try:
        return str(json.loads(text))
    except ValueError:
        return text.strip("'\"")


def _statements(script: Script) -> list[_Statement]:
    recorded, found = script.statements, []
    open_statements: list[_Statement] = []
    for token in script.language.tokens(script):
        while open_statements and token.depth <= open_statements[-1].depth:
            open_statements.pop()
        parent = open_statements[-1] if open_statements else None
        is_new_line = not parent or parent.at.number != token.line
        is_recorded = token.line in recorded and (token.role != "header" or is_new_line)
        if not parent or (is_new_line and (is_recorded or token.role == "header")):
            parent = _Statement(Line(script.path, token.line), token.depth, parent, is_recorded)
            open_statements.append(parent)
            found.append(parent)
        parent.tokens.append(token)
    return found


def _changed(own: list[_Statement], other: list[_Statement]) -> list[_Statement]:
    counts, other_counts = (Counter(item.key for item in side) for side in (own, other))
    common = {key for key, number in counts.items() if number <= other_counts[key]}
    shared = common & {key for key, number in other_counts.items() if number <= counts[key]}
    order = {pair for _, pair in _successions(other, shared)}
    reordered = {item for item, pair in _successions(own, shared) if pair not in order}
    return [item for item in own if item.key not in common or item in reordered]


def _successions(statements: Iterable[_Statement], keys: set[int]) -> Iterator[tuple[_Statement, tuple[int, int]]]:
    """Yield each statement with its key and that of the one before it in its block, among those with these keys."""
    last: dict[object, int] = {}
    for item in statements:
        if item.key in keys and (item.is_recorded or item.parent):
            block = item.parent or item.at.file
            yield item, (last.get(block, 0), item.key)
            last[block] = item.key


def _counterpart(statement: _Statement, rivals: list[_Statement]) -> _Statement | None:
    """Return the other side's statement that this one is most likely an edit of."""
    if not statement.literals:
        return None
    words = Counter(statement.words)

    def likeness(rival: _Statement) -> float:
        return 2 * (words & Counter(rival.words)).total() / (len(statement.words) + len(rival.words))

    alike = [rival for rival in rivals if rival.words[:2] == statement.words[:2]]
    nearest = sorted(alike, key=lambda rival: abs(rival.at.number - statement.at.number))[:_MAX_RIVALS]
    # The first words name the variable or the function.
    best = max(nearest, key=lambda rival: (rival.words[:4] == statement.words[:4], likeness(rival)), default=None)
    return best if best and likeness(best) > 0.5 else None


def _unmatched(own: list[Token], other: list[Token]) -> list[Token]:
    kept = _kept([token.text for token in own], [token.text for token in other])
    return [token for index, token in enumerate(own) if index not in kept]


def _kept(own: list[str], other: list[str]) -> set[int]:
    """Return the indexes of the items that the other side has in the same place."""
    if len(own) + len(other) > _MAX_ALIGNED:
        known = set(other)
        return {index for index, text in enumerate(own) if text in known}
    blocks = difflib.SequenceMatcher(None, own, other, autojunk=False).get_matching_blocks()
    return {index for start, _, size in blocks for index in range(start, start + size)}
