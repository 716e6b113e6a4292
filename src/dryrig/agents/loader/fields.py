"""Validation of the keys and values in a plugin's files."""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from dryrig.core.edits import Edit, replacing
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import shorten
from dryrig.core.typos import nearest, only_correction
from dryrig.files.documents import Document, KeyPath
from dryrig.files.validation import convert

_URL = re.compile(r"\s*([A-Za-z][A-Za-z0-9+.-]*):/*(?:[^/?#]*@)?(\[[^\]]*\]|[^/?#:]*)(?::([^/?#]*))?")


class LoadError(InvalidInput):
    """Raised when a file or value does not load and the fix is known. It ends up as a diagnostic."""

    def __init__(
        self, cause: str, place: Place | None = None, *, path: KeyPath = (), fix: str = "", edits: Sequence[Edit] = ()
    ) -> None:
        super().__init__(cause, place, path=path)
        self.fix, self.edits = fix, edits


def fix_of(error: InvalidInput) -> str:
    return error.fix if isinstance(error, LoadError) else ""


def edits_of(error: InvalidInput) -> Sequence[Edit]:
    return error.edits if isinstance(error, LoadError) else ()


def corrected(word: str, valid: Collection[str]) -> Sequence[Edit]:
    """Return the edit that corrects a typo, if only one of the valid names can be meant."""
    return replacing(word, only_correction(word, valid))


@contextlib.contextmanager
def located_in(document: Document, at: KeyPath = ()) -> Iterator[None]:
    """Give a file and line to an error about the value at `at`. Unlike `Document.blame`, this keeps its fix."""
    try:
        yield
    except InvalidInput as error:
        place = error.place or document.place(at + error.path)
        raise LoadError(error.cause, place, fix=fix_of(error), edits=edits_of(error)) from None


def likely_typo_of(key: str, valid: Collection[str]) -> str | None:
    """Return the valid key that `key` is almost certainly a typo of."""
    return nearest(key, valid, cutoff=0.8)


def did_you_mean(guess: str | None) -> str:
    return f"; did you mean {guess!r}?" if guess else ""


def check_fields(mapping: Any, types: Mapping[str, Any], required: Collection[str] = ()) -> None:
    """Raise InvalidInput for the first key that is missing or has the wrong type. Unknown keys are allowed.

    A dict in `types` describes a nested mapping.
    """
    if not isinstance(mapping, dict):
        raise InvalidInput(f"expected a mapping, got {shorten(repr(mapping), 40)}")
    for key in required:
        if key not in mapping:
            if typo := nearest(key, [other for other in mapping if other not in types]):
                cause = f"unknown key {shorten(typo, 80)!r}; did you mean {key!r}?"
                raise LoadError(cause, path=(typo,), edits=corrected(typo, [key]))
            raise InvalidInput(f"the key {key!r} is missing")
    for key, value in mapping.items():
        try:
            if isinstance(types.get(key), dict):
                check_fields(convert(value, dict, key), types[key])
            elif key in types:
                converted = convert(value, types[key], key)
                # `convert` takes 5.0 for 5, but a CLI may reject the whole file for it.
                if isinstance(converted, int) and isinstance(value, float):
                    raise InvalidInput(f"{key}: expected a whole number, with no decimal point")
        except InvalidInput as error:
            raise LoadError(error.cause, path=(key, *error.path), edits=edits_of(error)) from None
        except UnicodeError:
            raise InvalidInput(f"{key}: not valid text", path=(key,)) from None


def is_url(text: str) -> bool:
    """Return whether JavaScript's `URL` class would accept `text`, approximately."""
    found = _URL.match(text)
    if not found or found[1].lower() not in ("http", "https"):
        return bool(found)
    host, port = found[2], found[3] or ""
    return bool(host) and " " not in host.strip() and bool(re.fullmatch(r"\d{0,5}\s*", port))


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
