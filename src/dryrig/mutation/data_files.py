"""`DataFile`: JSON, TOML or front matter, and its text with one value changed."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tomli_w

from dryrig.agents.loader.front_matter import parse_markdown
from dryrig.files.documents import KeyPath, parse_json, parse_toml, read_text

REMOVED: Any = object()


class DataFile:
    """A file that declares things. Only copies are changed, so a changed file need not keep its layout.

    Raises InvalidInput if it cannot be parsed.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.text, self._body = path, read_text(path), ""
        if path.suffix == ".toml":
            self.document = parse_toml(self.text, str(path))
        elif path.suffix == ".md":
            self.document, self._body, _ = parse_markdown(self.text, str(path))
        else:
            self.document = parse_json(self.text, str(path), forgiving=False)

    @functools.cached_property
    def values(self) -> dict[KeyPath, Any]:
        """Every value at any depth, in the order of the file."""
        return dict(_walk(self.document.data, ()))

    def line(self, at: KeyPath) -> int:
        return self.document.place(at).line or 1

    def changed(self, at: KeyPath, value: Any) -> str:
        """Return the file's text with another value at `at`, or with none if it is REMOVED."""
        data = _with(self.document.data, at, value)
        dump: Callable[..., str] = functools.partial(json.dumps, default=str)
        if self.path.suffix == ".toml":
            return tomli_w.dumps(data)
        if self.path.suffix == ".md":
            lines = (f"{key}: {dump(item, ensure_ascii=False)}\n" for key, item in data.items())
            return f"---\n{''.join(lines)}---\n{self._body}"
        return dump(data, indent=2) + "\n"


def _walk(value: Any, at: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    yield at, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(item, (*at, key))


def _with(holder: Any, at: KeyPath, value: Any) -> Any:
    if not at:
        return value
    copy, item = holder.copy(), _with(holder[at[0]], at[1:], value)
    if item is REMOVED:
        del copy[at[0]]
    else:
        copy[at[0]] = item
    return copy
