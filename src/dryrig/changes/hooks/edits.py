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

from dryrig.changes.hooks.tweaks import is_name, is_reworded, is_tweak, transforms
from dryrig.explore.observation import Line
from dryrig.explore.script import Script, Token

_NEAR_LINES, _MAX_RIVALS, _MAX_ALIGNED = 2, 60, 6_000
_PROJECT = "CLAUDE_PROJECT_DIR"
_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"|'[^']*'|(?<![\w."])(?:\d+(?:\.\d+)?|true|false|null)(?![\w."])""")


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
        tweaks: The statements whose edit is no refactoring, such as another limit, operator or option.
        reworded: The strings that are replaced in one place only. Unless one is a pattern, that is a tweak too.
        only_renames: Whether all that differs is names, each replaced wherever it stands.
    """

    lines: set[Line] = field(default_factory=set)
    values: list[Value] = field(default_factory=list)
    neighbours: list[Value] = field(default_factory=list)
    tweaks: set[Line] = field(default_factory=set)
    reworded: list[Value] = field(default_factory=list)
    only_renames: bool = False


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
    swaps = _swaps(removed, added)
    words, other_words = ({word for item in side for word in item.words} for side in (before, after))
    # One name takes the place of another, and both versions have both, so it is no renaming.
    is_mixup = len(swaps) == 1 and all(a in other_words and b in words and is_name(a) for a, b in swaps)
    edits = _edits(removed, added, after, is_mixup), _edits(added, removed, before, is_mixup)
    # A hook is started in the folder that the agent has moved to, which no scenario varies.
    finds_project = {_PROJECT} & (words ^ other_words)
    # The same statements under other conditions, as when one is moved out of a loop.
    is_moved = _count(removed, "words") == _count(added, "words") and _count(removed, "key") != _count(added, "key")
    for own, changed in zip(edits, (removed, added), strict=True):
        own.only_renames = bool(swaps) and all(
            number > 1 and a not in other_words and b not in words for (a, b), number in swaps.items()
        )
        own.tweaks.update(item.at for item in changed if is_moved or not finds_project.isdisjoint(item.words))
    return edits


def _count(statements: list[_Statement], name: str) -> Counter[object]:
    return Counter(getattr(item, name) for item in statements)


def _swaps(removed: list[_Statement], added: list[_Statement]) -> Counter[tuple[str, str]]:
    """Count the words that take the place of others, if the statements have kept their shapes."""
    if [len(item.words) for item in removed] != [len(item.words) for item in added]:
        return Counter()
    pairs = (zip(a.words, b.words, strict=True) for a, b in zip(removed, added, strict=True))
    return Counter((a, b) for words in pairs for a, b in words if a != b)


def _edits(changed: list[_Statement], rivals: list[_Statement], others: list[_Statement], is_mixup: bool) -> Edits:
    edits = Edits({item.at for item in changed if item.is_recorded})
    known = {token.text for item in others for token in item.literals}
    unbalanced = _unbalanced(changed, rivals)
    uses = Counter(token.text for item in changed for token in item.literals)
    for statement in changed:
        rival = _counterpart(statement, rivals)
        is_lone = not rivals and not statement.words[0].lower().startswith("import")
        if is_tweak(statement.tokens, rival.tokens, unbalanced) if rival else is_lone and transforms(statement.tokens):
            edits.tweaks.add(statement.at)
        if is_mixup and rival and rival.words != statement.words:
            edits.tweaks.add(statement.at)
        is_swap = bool(rival and rival.skeleton == statement.skeleton)
        literals = statement.literals
        if rival and is_swap and len(literals) == len(rival.literals):
            edits.reworded += (
                Value(Line(statement.at.file, a.line), a.text)
                for a, b in zip(literals, rival.literals, strict=True)
                if a.role == "string" and uses[a.text] == 1 and a.text in unbalanced and is_reworded(a.text, b.text)
            )
        new = _unmatched(literals, rival.literals) if rival else [item for item in literals if item.text not in known]
        lines = {token.line + offset for token in new for offset in range(-_NEAR_LINES, _NEAR_LINES + 1)}
        if rival and statement.at in edits.tweaks and len(statement.tokens) == len(rival.tokens):
            lines |= {a.line for a, b in zip(statement.tokens, rival.tokens, strict=True) if a.text != b.text}
        near = (token for token in literals if token.line in lines and token.role == "string" and token not in new)
        for tokens, values in ((new, edits.values), (near if rival else (), edits.neighbours)):
            values += (
                Value(Line(statement.at.file, token.line), token.text, token.role == "number", is_swap)
                for token in tokens
            )
    return edits


def _unbalanced(changed: list[_Statement], rivals: list[_Statement]) -> set[str]:
    """Return the words that only one side's changed statements have, or has more often if it has as many statements."""
    own, other = (Counter(word for item in side for word in item.words) for side in (changed, rivals))
    return set((own - other) + (other - own)) if len(changed) == len(rivals) else own.keys() ^ other.keys()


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
        elif line.lstrip().startswith("#"):
            texts = []
        elif not (texts := list(map(_unquoted, _QUOTED.findall(line)))):
            texts = [line.strip(" \t\r-,{}[]")]
        is_number = re.compile(r"[\d.]+").fullmatch
        values += (Value(Line(path, number), text, bool(is_number(text)), True) for text in texts if text)
    return values


def _unquoted(text: str) -> str:
    try:
        return str(json.loads(text)) if text.startswith('"') else text.strip("'")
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
    words = Counter(statement.words)

    def likeness(rival: _Statement) -> float:
        return 2 * (words & Counter(rival.words)).total() / (len(statement.words) + len(rival.words))

    # A command that gains a filter becomes a pipeline, so a lone edit need not start alike.
    alike = [rival for rival in rivals if rival.words[:2] == statement.words[:2] or len(rivals) == 1]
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
