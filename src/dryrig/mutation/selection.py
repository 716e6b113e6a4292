"""`CaseSelector`, which chooses the cases that cover a mutant, and the order to try them in."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from dryrig.cases.case import Case
from dryrig.checks.agents.pins import EachInput
from dryrig.coverage.reach import Reach
from dryrig.files.documents import Document
from dryrig.mutation.copies import Copy
from dryrig.mutation.mutant import Mutant
from dryrig.mutation.subjects import Subject

_WORD = re.compile(r"(?<!\\)[^\W\d_]{2,}")


class Baseline(NamedTuple):
    """A case's run on the unchanged copy. `roots` are the user's folders that hold what it tests."""

    case: Case
    roots: Sequence[Path]
    reach: Reach
    seconds: float


def parts_of(case: Case) -> list[Case]:
    """Return a case for each row of a table, under the table's id, since one row is enough to kill a mutant."""
    if case.pass_rate is not None or not all(isinstance(check, EachInput) for check in case.every_check):
        return [case]
    tables = (case.written | {case.kind: case.section | {"inputs": [row]}} for row in case.section.get("inputs", ()))
    return [replace(case, document=Document(case.document.file, data, dict), path=()) for data in tables] or [case]


class CaseSelector:
    """Chooses among cases that were measured on `copy`. In doubt, a case covers a mutant."""

    def __init__(self, baselines: Sequence[Baseline], subjects: Sequence[Subject], copy: Copy) -> None:
        self._baselines, self._copy = baselines, copy
        self._subjects = {(subject.root, subject.cli): subject for subject in subjects}
        self._texts = {each.case: _text_of(each.case.written) for each in baselines}
        self._inputs = {each.case: _text_of(each.case.section) for each in baselines}

    def covering(self, mutant: Mutant, kills: Mapping[Case, Sequence[Mutant]]) -> list[Baseline]:
        """Return the cases that cover a mutant, the cheapest first for their chance. `kills` are those so far."""
        related = [each for each in self._baselines if any(map(mutant.path.is_relative_to, each.roots))]
        path = str(self._copy.of(mutant.path))
        choose = self._covering_code if mutant.column else self._covering_declaration
        words = _WORD.findall(mutant.subject.lower())

        def cost(each: Baseline) -> float:
            mentioned = sum(word in self._inputs[each.case] for word in words) / max(len(words), 1)
            is_used = any(item.file == path and item.line in (0, mutant.line) for item in each.reach.items)
            distances = (abs(one.line - mutant.line) for one in kills.get(each.case, ()) if one.path == mutant.path)
            return each.seconds / (1 + 20 * mentioned**2 + 20 * is_used + 5 / (1 + min(distances, default=1000)))

        return sorted(choose(mutant, path, related), key=cost)

    def _covering_code(self, mutant: Mutant, path: str, related: list[Baseline]) -> list[Baseline]:
        wanted = self._subjects[mutant.root, mutant.cli].statements_for(mutant)

        def covers(each: Baseline) -> bool:
            # A case's own command line may reach a script by a path that leads past its instrumented copy.
            is_unseen = path in each.reach.named and not each.reach.lines
            is_reached = not wanted.isdisjoint(each.reach.lines.get(path, ()))
            return is_reached or is_unseen or not wanted or path in each.reach.unmeasured

        return list(filter(covers, related))

    def _covering_declaration(self, mutant: Mutant, path: str, related: list[Baseline]) -> list[Baseline]:
        """A case may also depend on a declaration that it does not reach, as when it checks what is offered."""
        names = _WORD.findall(mutant.subject.rpartition(":")[2].lower())
        file = re.compile(rf"""{re.escape(mutant.path.name)}|["'/]{re.escape(mutant.path.parent.name)}["'/]""")
        scripts = self._subjects[mutant.root, mutant.cli].scripts
        # A hook may put a skill's text into the context.
        readers = {str(self._copy.of(real)) for real, script in scripts.items() if file.search(script.text)}

        def covers(each: Baseline) -> bool:
            if any(item.file == path for item in each.reach.items):
                return True
            if not readers.isdisjoint([*each.reach.lines, *each.reach.unmeasured]):
                return True
            if mutant.operator == "remove-rule":
                return each.case.kind != "hook"
            is_named = all(name in self._texts[each.case] for name in names)
            return is_named and (each.case.kind != "hook" or mutant.operator != "empty-component")

        return list(filter(covers, related))


def _text_of(data: object) -> str:
    return json.dumps(data, default=str, ensure_ascii=False).lower()
