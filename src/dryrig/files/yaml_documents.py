"""YAML as plain JSON-like data, with lines. Kept apart because the parser is slow to import."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from dryrig.core.errors import InvalidInput, Place
from dryrig.files.documents import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_VALUES,
    Document,
    KeyPath,
    check_scalars,
    check_size,
    stray_character,
)

# The parser needs far more time and memory than that of JSON.
MAX_CHARACTERS = 8 * 2**20

_TAG = "tag:yaml.org,2002:"


class _PlainData(SafeConstructor):
    """Builds only what JSON can hold: a date stays the text that was typed, and other tags are refused."""


def _text(constructor: SafeConstructor, node: Any) -> str:
    """JSON spells an emoji as two escapes, and such JSON is pasted into YAML."""
    text: str = constructor.construct_yaml_str(node)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


for _name in ("str", "timestamp", "value"):
    _PlainData.add_constructor(_TAG + _name, _text)
for _name in ("binary", "set", "omap", "pairs"):
    _PlainData.add_constructor(_TAG + _name, SafeConstructor.construct_undefined)


def parse_yaml(text: str, file: str, *, first_line: int = 1) -> list[Document]:
    """Each document of `text` that is not empty."""
    if len(text) > MAX_CHARACTERS:
        cause = f"larger than the limit of {MAX_CHARACTERS // 2**20} MiB for YAML; split it, or save it as JSON"
        raise InvalidInput(cause, Place(file))
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _PlainData
    documents: list[Document] = []
    used = (0, 0)
    try:
        with warnings.catch_warnings(action="ignore"):
            for node in list(yaml.compose_all(text)):
                used = _prepare(node, Place(file, first_line + node.start_mark.line), used)
                data = yaml.constructor.construct_document(node)
                if data is not None:
                    check_size(data, Place(file, first_line))
                    documents.append(Document(file, data, functools.partial(_line_table, node, first_line)))
                    check_scalars(documents[-1])
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
        cause = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be parsed")
        if isinstance(error, DuplicateKeyError):
            cause = cause.partition(" with value")[0]
        cause += _hint(text.split("\n")[max(line - 1, 0) : line + 1], cause)
        raise InvalidInput(f"invalid YAML: {cause}", Place(file, first_line + line)) from None
    except RecursionError:
        raise InvalidInput(f"nested deeper than the limit of {MAX_DEPTH} levels", Place(file, first_line)) from None
    except InvalidInput:
        raise
    except (ValueError, TypeError, KeyError, IndexError, AssertionError, OverflowError) as error:
        # The parser lets these out for values such as `!!int x` and for versions that it does not know.
        raise InvalidInput(f"invalid YAML: a value cannot be read ({error})", Place(file, first_line)) from None
    return documents


def _hint(near: list[str], cause: str) -> str:
    if any("\u00a0" in line for line in near):
        return "; this line or the one above has a no-break space, which YAML does not take for a space"
    if "'\\t'" in cause:
        return "; indent with spaces, not tabs"
    if "unknown escape" in cause:
        return "; put a regular expression or a Windows path in 'single quotes'"
    return next(filter(None, map(stray_character, near)), "")


def _prepare(root: Any, place: Place, used: tuple[int, int]) -> tuple[int, int]:
    """Make every key text, and refuse aliases that multiply past the limits before anything is built from them.

    `used` is the values and characters of the file so far, and is returned with those of this document added.
    """
    sizes: dict[int, tuple[int, int]] = {}

    def size(node: Any) -> tuple[int, int]:
        if id(node) not in sizes:
            children = node.value if isinstance(node, SequenceNode) else []
            own = len(node.value) if isinstance(node, ScalarNode) else 0
            if isinstance(node, MappingNode):
                children = [value for _, value in node.value]
                for key, _ in node.value:
                    if not isinstance(key, ScalarNode):
                        line = (place.line or 1) + key.start_mark.line - root.start_mark.line
                        raise InvalidInput("a key must be text; put quotes around {...}", Place(place.file, line))
                    if str(key.tag) != _TAG + "merge":
                        key.tag = _TAG + "str"
                    own += len(key.value)
            below = list(map(size, children))
            sizes[id(node)] = 1 + sum(one[0] for one in below), own + sum(one[1] for one in below)
        return sizes[id(node)]

    values, characters = (before + more for before, more in zip(used, size(root), strict=True))
    if values > MAX_VALUES:
        raise InvalidInput(f"holds more than the limit of {MAX_VALUES:,} values", place)
    if characters > MAX_BYTES:
        raise InvalidInput(f"with its aliases spelt out, it is over the limit of {MAX_BYTES // 2**20} MiB", place)
    return values, characters


def _line_table(root: Any, first_line: int) -> dict[KeyPath, int]:
    def walk(node: Any, path: KeyPath, line: int) -> Iterator[tuple[KeyPath, int]]:
        yield path, first_line + line
        if isinstance(node, MappingNode):
            for key, value in node.value:
                yield from walk(value, (*path, key.value), key.start_mark.line)
        elif isinstance(node, SequenceNode):
            for index, item in enumerate(node.value):
                yield from walk(item, (*path, index), item.start_mark.line)

    return dict(walk(root, (), root.start_mark.line))
