"""Validation of the keys and values in a plugin's files."""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from dryrig.core.errors import InvalidInput, Place
from dryrig.core.text import shorten
from dryrig.core.typos import nearest
from dryrig.files.documents import Document, KeyPath
from dryrig.files.validation import convert

_URL = re.compile(r"\s*([A-Za-z][A-Za-z0-9+.-]*):/*(?:[^/?#]*@)?(\[[^\]]*\]|[^/?#:]*)(?::([^/?#]*))?")


class LoadError(InvalidInput):
    """Raised when a file or value does not load and the fix is known. It ends up as a diagnostic."""

    def __init__(self, cause: str, place: Place | None = None, *, path: KeyPath = (), fix: str = "") -> None:
        super().__init__(cause, place, path=path)
        self.fix = fix


def fix_of(error: InvalidInput) -> str:
    return error.fix if isinstance(error, LoadError) else ""


@contextlib.contextmanager
def located_in(document: Document, at: KeyPath = ()) -> Iterator[None]:
    """Give a file and line to an error about the value at `at`. Unlike `Document.blame`, this keeps its fix."""
    try:
        yield
    except InvalidInput as error:
        raise LoadError(error.cause, error.place or document.place(at + error.path), fix=fix_of(error)) from None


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
                raise InvalidInput(f"unknown key {shorten(typo, 80)!r}; did you mean {key!r}?", path=(typo,))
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
            raise InvalidInput(error.cause, path=(key, *error.path)) from None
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
