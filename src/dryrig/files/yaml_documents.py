"""The YAML parser, which gives JSON-like data with line numbers. Import it lazily, because it is slow to load."""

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
from dryrig.files.parsed import (
    BACKSLASH_HINT,
    MAX_BYTES,
    MAX_VALUES,
    MAX_YAML_CHARACTERS,
    TOO_DEEP,
    TOO_MANY_VALUES,
    Document,
    KeyPath,
    check_scalars,
    check_size,
    pasting_hint,
)

_TAG = "tag:yaml.org,2002:"


class _JsonConstructor(SafeConstructor):
    """Builds only what JSON can hold: a date stays a string, and other tags are rejected."""


def _construct_string(constructor: SafeConstructor, node: Any) -> str:
    """Build a string, joining surrogate pairs: JSON writes an emoji as two escapes, and gets pasted into YAML."""
    text: str = constructor.construct_yaml_str(node)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


for _name in ("str", "timestamp", "value"):
    _JsonConstructor.add_constructor(_TAG + _name, _construct_string)
for _name in ("binary", "set", "omap", "pairs"):
    _JsonConstructor.add_constructor(_TAG + _name, SafeConstructor.construct_undefined)


def parse_yaml(text: str, file: str, *, first_line: int = 1) -> list[Document]:
    """Return the non-empty documents in `text`. Raises InvalidInput if it is invalid or over a limit."""
    if len(text) > MAX_YAML_CHARACTERS:
        cause = f"larger than the limit of {MAX_YAML_CHARACTERS // 2**20} MiB for YAML; split it, or save it as JSON"
        raise InvalidInput(cause, Place(file))
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _JsonConstructor
    documents: list[Document] = []
    used = (0, 0)
    try:
        with warnings.catch_warnings(action="ignore"):
            for node in list(yaml.compose_all(text)):
                used = _check_nodes(node, Place(file, first_line + node.start_mark.line), used)
                data = yaml.constructor.construct_document(node)
                if data is not None:
                    check_size(data, Place(file, first_line))
                    documents.append(Document(file, data, functools.partial(_key_lines, node, first_line)))
                    check_scalars(documents[-1])
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
        cause = getattr(error, "problem", None) or getattr(error, "reason", "the text cannot be parsed")
        if isinstance(error, DuplicateKeyError):
            cause = cause.partition(" with value")[0]
        cause += _hint(text.split("\n")[max(line - 1, 0) : line + 1], cause)
        raise InvalidInput(f"invalid YAML: {cause}", Place(file, first_line + line)) from None
    except RecursionError:
        raise InvalidInput(TOO_DEEP, Place(file, first_line)) from None
    except InvalidInput:
        raise
    except (ValueError, TypeError, KeyError, IndexError, AssertionError, OverflowError) as error:
        # The parser raises these for values such as `!!int x`, and for unknown YAML versions.
        raise InvalidInput(f"invalid YAML: a value cannot be read ({error})", Place(file, first_line)) from None
    return documents


def _hint(nearby_lines: list[str], cause: str) -> str:
    if any("\u00a0" in line for line in nearby_lines):
        return "; this line or the one above has a no-break space, which YAML does not treat as a space"
    if "'\\t'" in cause:
        return "; indent with spaces, not tabs"
    if "unknown escape" in cause:
        return BACKSLASH_HINT
    return next(filter(None, map(pasting_hint, nearby_lines)), "")


def _check_nodes(root: Any, place: Place, used: tuple[int, int]) -> tuple[int, int]:
    """Make every key a string, and reject aliases that expand past the limits before anything is built from them.

    `used` counts the file's values and characters so far. Returns those counts with this document's added.
    """
    sizes: dict[int, tuple[int, int]] = {}

    def size(node: Any) -> tuple[int, int]:
        if id(node) not in sizes:
            children = node.value if isinstance(node, SequenceNode) else []
            own_length = len(node.value) if isinstance(node, ScalarNode) else 0
            if isinstance(node, MappingNode):
                children = [value for _, value in node.value]
                for key, _ in node.value:
                    if not isinstance(key, ScalarNode):
                        line = (place.line or 1) + key.start_mark.line - root.start_mark.line
                        raise InvalidInput("a key must be text; put quotes around {...}", Place(place.file, line))
                    if str(key.tag) != _TAG + "merge":
                        key.tag = _TAG + "str"
                    own_length += len(key.value)
            below = list(map(size, children))
            sizes[id(node)] = 1 + sum(values for values, _ in below), own_length + sum(length for _, length in below)
        return sizes[id(node)]

    values, characters = (before + more for before, more in zip(used, size(root), strict=True))
    if values > MAX_VALUES:
        raise InvalidInput(TOO_MANY_VALUES, place)
    if characters > MAX_BYTES:
        raise InvalidInput(f"with its aliases expanded, the file is over the limit of {MAX_BYTES // 2**20} MiB", place)
    return values, characters


def _key_lines(root: Any, first_line: int) -> dict[KeyPath, int]:
    def walk(node: Any, path: KeyPath, line: int) -> Iterator[tuple[KeyPath, int]]:
        yield path, first_line + line
        if isinstance(node, MappingNode):
            for key, value in node.value:
                yield from walk(value, (*path, key.value), key.start_mark.line)
        elif isinstance(node, SequenceNode):
            for index, item in enumerate(node.value):
                yield from walk(item, (*path, index), item.start_mark.line)

    return dict(walk(root, (), root.start_mark.line))
