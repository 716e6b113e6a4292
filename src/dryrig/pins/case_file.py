"""`CaseFile`, which edits single values of a YAML case file, and leaves every other byte as it is."""

from __future__ import annotations

import copy
import os
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from dryrig.cases.case_text import yaml_text
from dryrig.core.errors import InvalidInput, Place
from dryrig.files.documents import display_path, read_bytes
from dryrig.files.storage import write_atomically, writing
from dryrig.files.yaml_documents import parse_yaml
from dryrig.pins.drafts import PINNED, TARGETS

HEADER = """\
# Pinned behaviour: each case passes while the plugin does exactly what it did when the case was written.
# After an intended change, `dryrig run --update-pins` updates the pins, and `dryrig audit --write-cases` also adds
# new behaviours. Both keep your own cases, checks and comments. Change a case's id to make it your own.
"""


class CaseFile:
    """A file that holds a list of cases, or is yet to be written. `cases` is its data, with the edits so far."""

    def __init__(self, path: Path) -> None:
        self.path, self._place = path, Place(display_path(path))
        self._read = read_bytes(path) if os.path.lexists(path) else None
        try:
            self._text = HEADER if self._read is None else self._read.decode().replace("\r\n", "\n")
        except UnicodeError:
            raise InvalidInput("cases can only be pinned in a file that is UTF-8", self._place) from None
        self._text += "" if self._text.endswith("\n") else "\n"
        documents = [document.data for document in parse_yaml(self._text, self._place.file)]
        if documents and (documents[1:] or not isinstance(documents[0], list)):
            raise InvalidInput(
                "cases can only be pinned in a file that holds one list; move this one away", self._place
            )
        self.original: list[Any] = documents[0] if documents else []
        self.cases = copy.deepcopy(self.original)
        self._removed: set[int] = set()

    def remove(self, index: int) -> None:
        self._removed.add(index)

    def kept(self) -> Iterator[tuple[int, Any]]:
        return ((index, case) for index, case in enumerate(self.cases) if index not in self._removed)

    def save(self) -> bool:
        """Write the edits, and return whether there were any. Nothing is written unless it reads back as intended."""
        wanted = [case for _, case in self.kept()]
        if wanted == self.original:
            return False
        text = self._edited()
        try:
            is_right = [document.data for document in parse_yaml(text, self._place.file)] == [wanted] * bool(wanted)
        except InvalidInput:
            is_right = False
        if not is_right:
            raise InvalidInput("cannot edit the pinned cases in this layout; write them as block YAML", self._place)
        if (read_bytes(self.path) if os.path.lexists(self.path) else None) != self._read:
            raise InvalidInput("the file changed while its cases ran, so it is left as it is", self._place)
        target = Path(os.path.realpath(self.path))
        with writing(target):
            if text.strip() == HEADER.strip():
                target.unlink()  # A file without a case would stop every later run.
                return True
            target.parent.mkdir(parents=True, exist_ok=True)
            mode = target.stat().st_mode if self._read is not None else None
            write_atomically(target, text.replace("\n", "\r\n" if b"\r\n" in (self._read or b"") else "\n").encode())
            if mode:
                target.chmod(mode)
        return True

    def _edited(self) -> str:
        root = YAML(typ="safe", pure=True).compose(self._text) if self.original else None
        edits = []
        for index, (node, old, new) in enumerate(
            zip(root.value if root else (), self.original, self.cases, strict=False)
        ):
            if index in self._removed:
                edits.append(self._replacement(node, ""))
            elif old != new:
                edits += self._edits_of_case(node, old, new)
        text = self._text
        for start, end, new_text in sorted(edits, key=lambda edit: edit[:2], reverse=True):
            text = text[:start] + new_text + text[end:]
        indent = " " * (root.start_mark.column if root else 0)
        added = (case for index, case in self.kept() if index >= len(self.original))
        return "\n".join([text, *(textwrap.indent(yaml_text([case]), indent) for case in added)])

    def _edits_of_case(self, node: Any, old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[int, int, str]]:
        if old["id"] != new["id"]:
            value = _child(node, "id")
            yield value.start_mark.index, value.end_mark.index, yaml_text([new["id"]])[2:-1]
        for item, before, after in zip(_child(node, "checks").value, old["checks"], new["checks"], strict=True):
            if before != after:
                yield self._replacement(item, yaml_text([{PINNED: after[PINNED]}]))
        target = next(key for key in TARGETS if key in old)
        old_section, new_section, section = old[target], new[target], _child(node, target)
        if old_section == new_section:
            return
        has_other_rows = "inputs" in old_section and old_section | {"inputs": new_section["inputs"]} == new_section
        if not has_other_rows or _child(section, "inputs").flow_style:
            key = next(key for key, value in node.value if value is section)
            yield self._replacement(section, yaml_text({target: new_section}), key)
            return
        rows, left = _child(section, "inputs").value, list(new_section["inputs"])
        for item, row in zip(rows, old_section["inputs"], strict=True):
            if row in left:
                left.remove(row)
            else:
                yield self._replacement(item, "")
        if left:
            end = self._line_end(_end_of(rows[-1], self._text))
            yield end, end, textwrap.indent(yaml_text(left), " " * _child(section, "inputs").start_mark.column)

    def _replacement(self, node: Any, new: str, key: Any = None) -> tuple[int, int, str]:
        """Return the edit that replaces the lines of a list's item, or of a key, and keeps the comments in them."""
        text = self._text
        first = key.start_mark.index if key else text.rfind("-", 0, node.start_mark.index)
        start, end = text.rfind("\n", 0, first) + 1, self._line_end(_end_of(node, text))
        outside, position = [], start
        for scalar in _scalars(node):
            outside.append(text[position : scalar.start_mark.index])
            position = max(_end_of(scalar, text), position)
        comments = re.findall(r"#.*\n", "".join([*outside, text[position:end]]))
        return start, end, textwrap.indent("".join([*comments, new]), " " * (first - start))

    def _line_end(self, position: int) -> int:
        return self._text.find("\n", position) + 1


def _child(node: Any, name: str) -> Any:
    return next(value for key, value in node.value if key.value == name)


def _scalars(node: Any) -> Iterator[Any]:
    if isinstance(node, ScalarNode):
        yield node
    for child in () if isinstance(node, ScalarNode) else node.value:
        for part in child if isinstance(node, MappingNode) else [child]:
            yield from _scalars(part)


def _end_of(node: Any, text: str) -> int:
    """Return where a value ends. The parser's own end of a block is after the comments and empty lines below it."""
    if isinstance(node, ScalarNode) or node.flow_style:
        start: int = node.start_mark.index
        return start + len(text[start : node.end_mark.index].rstrip())
    return _end_of(node.value[-1] if isinstance(node, SequenceNode) else node.value[-1][1], text)
