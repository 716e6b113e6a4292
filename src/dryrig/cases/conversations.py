"""The links between fixtures: the turns of a conversation, and the two sides of a contrast."""

from __future__ import annotations

import graphlib
import heapq
import re
from collections.abc import Iterable, Sequence

from dryrig.cases.case import Case, FixtureCase
from dryrig.core.errors import InvalidInput
from dryrig.core.typos import did_you_mean


def check_references(cases: Sequence[Case], among: Sequence[Case] | None = None) -> None:
    """Raise InvalidInput unless each `after` and `differs_from` names another fixture of `among`, or of `cases`."""
    fixtures = {case.id for case in among or cases if isinstance(case, FixtureCase)}
    for case in cases:
        for key, names in (("after", case.after), ("differs_from", case.differs_from)):
            for name in names:
                if name == case.id:
                    raise InvalidInput(f"{key}: {name!r} is the fixture itself", case.document.place((*case.path, key)))
                if name not in fixtures:
                    guess = did_you_mean(name, sorted(fixtures - {case.id})[:2000])
                    cause = (
                        f"unknown fixture {name!r}{guess} (If it is in another file, run the folder that holds both)"
                    )
                    raise InvalidInput(f"{key}: {cause}", case.document.place((*case.path, key)))


def conversations(cases: Sequence[Case]) -> list[list[Case]]:
    """Group cases into conversations by `thread_id` and `after`, in turn order. Any other case is alone in one."""
    return [_in_turn_order(group) if len(group) > 1 else group for group in _connected(cases, contrasts=False)]


def groups(cases: Sequence[Case]) -> list[list[Case]]:
    """Return the sets of cases that must run in the same shard: conversations, joined by `differs_from`."""
    return _connected(cases, contrasts=True)


def with_dependencies(chosen: Iterable[Case], cases: Sequence[Case]) -> list[Case]:
    """Return `chosen`, the rest of their conversations and the cases that they differ from, ordered as in `cases`."""
    conversation_of = {case.id: turns for turns in _connected(cases, contrasts=False) for case in turns}
    pending = [case.id for case in chosen]
    needed: set[str] = set()
    while pending:
        name = pending.pop()
        if name not in needed:
            for case in conversation_of.get(name, ()):
                needed.add(case.id)
                pending += case.differs_from
    return [case for case in cases if case.id in needed]


def _connected(cases: Sequence[Case], *, contrasts: bool) -> list[list[Case]]:
    """Return the connected components of the linked cases, found by union-find."""
    parents = {case.id: case.id for case in cases}

    def find_root(name: str) -> str:
        while parents[name] != name:
            parents[name] = parents[parents[name]]
            name = parents[name]
        return name

    first_on_thread: dict[str, str] = {}
    for case in cases:
        linked = case.after + case.differs_from if contrasts else case.after
        if isinstance(case, FixtureCase) and (thread := case.turn.thread):
            linked += (first_on_thread.setdefault(thread, case.id),)
        for other in linked:
            if other != case.id and other in parents:
                parents[find_root(case.id)] = find_root(other)
    components: dict[str, list[Case]] = {}
    for case in cases:
        components.setdefault(find_root(case.id), []).append(case)
    return list(components.values())


def _in_turn_order(turns: list[Case]) -> list[Case]:
    """Sort turns by id, with t2 before t10, except that a turn waits for those that it comes `after`."""
    waiting = {case.id: case for case in turns}
    sorter = graphlib.TopologicalSorter({case.id: set(case.after) & waiting.keys() for case in turns})
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = sorted(set(error.args[1]))
        raise InvalidInput(f"`after` forms a cycle among {', '.join(cycle[:10])}", waiting[cycle[0]].place) from None
    ready: list[tuple[list[str | int], str]] = []
    ordered = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (_natural_key(name), name))
        _, name = heapq.heappop(ready)
        ordered.append(waiting[name])
        sorter.done(name)
    return ordered


def _natural_key(name: str) -> list[str | int]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split("([0-9]+)", name))]
