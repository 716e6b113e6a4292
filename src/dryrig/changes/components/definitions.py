"""Skills, commands, agents and output styles, compared as the CLI loads them."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from dryrig.agents.declarations import Project
from dryrig.agents.effects import DefinitionKind
from dryrig.agents.plugin import Component
from dryrig.audit.components.loaded_code import text_of
from dryrig.changes.components.passages import changed_passages, line_of
from dryrig.changes.components.sides import Sides, file_of
from dryrig.changes.components.values import changed_values
from dryrig.changes.result import Change, DiffPart
from dryrig.core.text import estimate_tokens

_T = TypeVar("_T")


class Definition(NamedTuple):
    kind: DefinitionKind
    component: Component
    file: str

    @property
    def label(self) -> str:
        return f"{self.kind} {self.component.name}"


# The same definition in the old version and in the new one. At most one is None.
Pair = tuple[Definition | None, Definition | None]


def paired(old: Sequence[_T], new: Sequence[_T], *keys: Callable[[_T], Hashable]) -> list[tuple[_T | None, _T | None]]:
    """Pair the items by each of the keys in turn, and those that are left with None. A false key matches nothing."""
    pairs: list[tuple[_T | None, _T | None]] = []
    for key in keys:
        waiting: dict[Hashable, list[_T]] = {}
        for item in old:
            waiting.setdefault(key(item) or object(), []).append(item)
        unmatched = []
        for item in new:
            if matches := waiting.get(key(item)):
                pairs.append((matches.pop(0), item))
            else:
                unmatched.append(item)
        old, new = [item for items in waiting.values() for item in items], unmatched
    return [*pairs, *((item, None) for item in old), *((None, item) for item in new)]


def pair_definitions(sides: Sides) -> list[Pair]:
    def group(one: Definition) -> tuple[str, str]:
        # A command that becomes a skill is called in the same way.
        return "skill" if one.kind == "command" else one.kind, one.component.scope

    return paired(
        list(_definitions(sides.old)),
        list(_definitions(sides.new)),
        lambda one: (group(one), one.component.name, one.file),
        lambda one: (group(one), one.component.name),
        lambda one: one.component.path.suffix == ".md" and (group(one), one.file),
        lambda one: one.component.body.strip() and (group(one), one.component.body.strip()),
    )


def _definitions(project: Project) -> Iterator[Definition]:
    for kind, component in project.plugin.components():
        yield Definition(kind, component, file_of(project, component.path))
    for style in project.plugin.output_styles:
        yield Definition("output-style", style, file_of(project, style.path))


def compare_definitions(sides: Sides, pairs: Sequence[Pair]) -> DiffPart:
    part = DiffPart(files={one.file for pair in pairs for one in pair if one})
    for old, new in pairs:
        if old and new:
            part.changes += _differences(sides, old, new)
        elif one := old or new:
            part.changes.append(_added_or_removed(sides, one, is_added=old is None))
    return part


def _added_or_removed(sides: Sides, one: Definition, *, is_added: bool) -> Change:
    fields = [*changed_values(sides.effects, {}, sides.effects.fields(one.kind, one.component))]
    text = "\n".join([one.component.description or one.label, *(field.new for field in fields)])
    change = functools.partial(Change, component=one.label, file=one.file, when=sides.where(one.component.scope))
    if is_added:
        return change(kind="added", old="", new=text, loosens=any(field.loosens for field in fields))
    return change(kind="removed", old=text, new="")


def _differences(sides: Sides, old: Definition, new: Definition) -> Iterator[Change]:
    before, after = old.component, new.component
    when = sides.where(after.scope)
    change = functools.partial(Change, component=new.label, file=new.file, when=when)

    def line_of_key(key: str) -> int | None:
        text = text_of(after.path)
        found = re.search(rf"(?m)^['\"]?{re.escape(key)}['\"]?\s*[:=]", text)
        return text.count("\n", 0, found.start()) + 1 if found else None

    if old.label != new.label:
        yield change(kind="description", old=f"the {old.label}", new=f"the {new.label}")
    if before.offered != after.offered:
        texts = ("offered to the model" if one.offered else "not offered to the model" for one in (before, after))
        yield change(kind="added" if after.offered else "removed", old=next(texts), new=next(texts))
    if before.user_invocable != after.user_invocable:
        texts = (f"a user {'can' if one.user_invocable else 'cannot'} call it" for one in (before, after))
        yield change(kind="added" if after.user_invocable else "removed", old=next(texts), new=next(texts))
    if before.description != after.description:
        tokens = (estimate_tokens(before.description), estimate_tokens(after.description)) if after.offered else None
        line = line_of_key("description")
        yield change(kind="description", old=before.description, new=after.description, line=line, tokens=tokens)
    fields = (sides.effects.fields(one.kind, one.component) for one in (old, new))
    for field in changed_values(sides.effects, *fields):
        kind = "description" if field.key in sides.effects.describing_keys else field.kind
        yield field.of(new.label, new.file, kind=kind, line=line_of_key(field.path[0]), when=when)
    if found := changed_passages(before.body, after.body):
        line, when = line_of(found, text_of(after.path)), sides.where(after.scope, "once it is used")
        yield change(kind="body", old=found.old, new=found.new, tokens=found.tokens, line=line, when=when)
