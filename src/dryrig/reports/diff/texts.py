"""A compact diff of two texts: the changed lines with little context, and long lines cut around the change."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from dryrig.core.text import count, printable

_WORDS = re.compile(r"\w+|\s+|.", re.DOTALL)
# Matching takes quadratic time, so beyond this many pairs all between the common start and end counts as changed.
_MAX_PAIRS = 4_000_000
_MARGIN = 40
_SHORT_LINE = 140
_MAX_CHANGED = 300
_MAX_PIECES = 12


class Piece(NamedTuple):
    text: str
    is_changed: bool = False


class Line(NamedTuple):
    """A line that is removed, added or kept. One marked `…` says what is left out."""

    mark: Literal["-", "+", " ", "…"]
    pieces: tuple[Piece, ...]

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)


def text_diff(old: str, new: str, limit: int | None) -> list[Line]:
    """Return at most about `limit` printable lines. With None, no changed text is left out."""
    # A line end that both texts have is no line.
    if all(text.endswith("\n") for text in (old, new) if text):
        old, new = (text[:-1] or text for text in (old, new))
    before, after = (text.split("\n") if text else [] for text in (old, new))
    blocks = list(_blocks(before, after))
    lines: list[Line] = []
    left_out = 0
    for index, (is_same, removed, added) in enumerate(blocks):
        if limit is not None and len(lines) >= limit:
            left_out += 0 if is_same else len(removed) + len(added)
        elif is_same:
            lines += _context(removed, is_first=index == 0, is_last=index == len(blocks) - 1)
        else:
            # Both sides get a share, or a long removal would hide all that replaces it.
            room = len(removed) + len(added) if limit is None else max(limit - len(lines), 2)
            shown = removed[: max(room // 2, room - len(added))], added[: max(room // 2, room - len(removed))]
            left_out += len(removed) + len(added) - sum(map(len, shown))
            lines += _replaced(*shown, is_whole=limit is None)
    return [*lines, _note(count(left_out, "more changed line"))] if left_out else lines


def visible(text: str) -> str:
    """Return `text` with an escape for each character that a reader would not see, though a model does."""
    text = printable(text)
    if text.isascii():
        return text
    hidden = {char for char in set(text) if unicodedata.category(char) in ("Cf", "Zl", "Zp") and char != "\u200d"}
    return text.translate({ord(char): char.encode("unicode_escape").decode() for char in hidden})


def _blocks(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[bool, Sequence[str], Sequence[str]]]:
    """Yield each run of items that is the same or differs, with its items on both sides."""
    start = _common(old, new)
    end = _common(old[start:][::-1], new[start:][::-1])
    if start:
        yield True, old[:start], new[:start]
    removed, added = old[start : len(old) - end], new[start : len(new) - end]
    if removed and added and len(removed) * len(added) <= _MAX_PAIRS:
        for tag, first, last, new_first, new_last in difflib.SequenceMatcher(None, removed, added).get_opcodes():
            yield tag == "equal", removed[first:last], added[new_first:new_last]
    elif removed or added:
        yield False, removed, added
    if end:
        yield True, old[-end:], new[-end:]


def _common(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(old), len(new)))


def _context(same: Sequence[str], *, is_first: bool, is_last: bool) -> list[Line]:
    head, tail = [] if is_first else same[:1], [] if is_last else same[-1:]
    if len(same) <= 3 and head and tail:
        head, tail = same, []
    kept = [[Line(" ", (Piece(visible(_cut(text, 80, 0))),)) for text in texts] for texts in (head, tail)]
    between = [_note(count(len(same) - 2, "unchanged line"))] if head and tail else []
    return [*kept[0], *between, *kept[1]]


def _replaced(removed: Sequence[str], added: Sequence[str], *, is_whole: bool) -> list[Line]:
    old, new = ([[Piece(text, True)] for text in texts] for texts in (removed, added))
    for index, (before, after) in enumerate(zip(removed, added, strict=False)):
        blocks = list(_blocks(_WORDS.findall(before), _WORDS.findall(after)))
        # Lines with little in common are easier to read whole.
        if 2 * sum(len("".join(words)) for is_same, words, _ in blocks if is_same) >= min(len(before), len(after)):
            old[index] = [Piece("".join(words), not is_same) for is_same, words, _ in blocks]
            new[index] = [Piece("".join(words), not is_same) for is_same, _, words in blocks]
    return [
        *(Line("-", _shortened(pieces, is_whole)) for pieces in old),
        *(Line("+", _shortened(pieces, is_whole)) for pieces in new),
    ]


def _shortened(pieces: list[Piece], is_whole: bool) -> tuple[Piece, ...]:
    is_long, shown = sum(len(piece.text) for piece in pieces) > _SHORT_LINE, list[Piece]()
    for index, (text, is_changed) in enumerate(pieces):
        is_last = not any(piece.text for piece in pieces[index + 1 : index + 3])
        if is_changed and is_last and text.isspace():
            text = text.replace(" ", "·").replace("\t", "\\t")
        elif is_changed and not is_whole:
            text = _cut(text, _MAX_CHANGED - _MARGIN, _MARGIN)
        elif is_long and not is_changed:
            text = _cut(text, _MARGIN if index else 0, 0 if index == len(pieces) - 1 else _MARGIN)
        shown.append(Piece(visible(text), is_changed))
        if is_long and not is_whole and index >= _MAX_PIECES and sum(len(one.text) for one in shown) > 2 * _MAX_CHANGED:
            return (*shown, Piece(" …"))
    return tuple(piece for piece in shown if piece.text)


def _cut(text: str, head: int, tail: int) -> str:
    if len(text) <= head + tail + 10:
        return text
    return f"{text[:head]}{' … ' if head and tail else '…'}{text[len(text) - tail :]}"


def _note(text: str) -> Line:
    return Line("…", (Piece(text),))
