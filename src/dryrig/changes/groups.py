"""The changes that one input shows, which are reported together."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from dryrig.changes.result import Change

# Here the input is the news, such as each command that a guard now lets through.
_KEPT_APART = ("decision", "permission", "host", "fires")


def by_input(changes: Iterable[Change]) -> list[list[Change]]:
    """Group changes by their component and input, in the order of each group's first change."""
    groups: dict[object, list[Change]] = {}
    for one in changes:
        groups.setdefault((one.plugin, one.component, one.file, one.when, repr(one.input)), []).append(one)
    return list(groups.values())


def without_repeats(changes: Iterable[Change]) -> list[Change]:
    """Return the changes without those that only repeat another input's. Their inputs join its `others`."""
    kept: dict[object, list[Change]] = {}
    for group in by_input(changes):
        is_apart = any(one.kind in _KEPT_APART for one in group)
        texts = tuple((one.plugin, one.component, one.file, one.kind, one.old, one.new) for one in group)
        first = kept.setdefault(id(group) if is_apart else texts, group)
        if first is not group:
            others = dict.fromkeys([*first[0].others, group[0].when, *group[0].others])
            first[0] = replace(first[0], others=tuple(one for one in others if one and one != first[0].when))
    return [change for group in kept.values() for change in group]
