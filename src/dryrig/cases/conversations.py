"""How fixtures hang together: as the turns of a conversation, and as the two sides of a contrast."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence

from dryrig.cases.case import Case
from dryrig.core.errors import InvalidInput, unknown


def check_references(cases: Sequence[Case], among: Sequence[Case] | None = None) -> None:
    fixtures = {case.id for case in among or cases if case.turn}
    for case in cases:
        for key, names in (("after", case.after), ("differs_from", case.differs_from)):
            for name in names:
                if name == case.id:
                    raise InvalidInput(f"{key}: {name!r} is the fixture itself", case.document.place((*case.path, key)))
                if name not in fixtures:
                    cause = unknown("fixture", name, sorted(fixtures - {case.id})[:2000]).partition("; valid")[0]
                    hint = "If it is in another file, run the folder that holds both"
                    raise InvalidInput(f"{key}: {cause} ({hint})", case.document.place((*case.path, key)))


def conversations(cases: Sequence[Case]) -> list[list[Case]]:
    """Every case, in the conversation that its `thread_id` and `after` put it in, in the order of the turns."""
    return [_in_order(group) if len(group) > 1 else group for group in _joined(cases, contrasts=False)]


def groups(cases: Sequence[Case]) -> list[list[Case]]:
    """The sets of cases that no shard may split."""
    return _joined(cases, contrasts=True)


def with_what_they_need(chosen: Iterable[Case], cases: Sequence[Case]) -> list[Case]:
    """`chosen`, with the rest of their conversations and the cases that they differ from, in the order of `cases`."""
    conversation_of = {case.id: turns for turns in _joined(cases, contrasts=False) for case in turns}
    waiting, needed = [case.id for case in chosen], set[str]()
    while waiting:
        if (name := waiting.pop()) not in needed:
            for case in conversation_of.get(name, ()):
                needed.add(case.id)
                waiting += case.differs_from
    return [case for case in cases if case.id in needed]


def _joined(cases: Sequence[Case], *, contrasts: bool) -> list[list[Case]]:
    leaders = {case.id: case.id for case in cases}

    def leader(name: str) -> str:
        while leaders[name] != name:
            leaders[name] = name = leaders[leaders[name]]
        return name

    for one, other in _links(cases, contrasts):
        if other in leaders:
            leaders[leader(one)] = leader(other)
    joined: dict[str, list[Case]] = {}
    for case in cases:
        joined.setdefault(leader(case.id), []).append(case)
    return list(joined.values())


def _links(cases: Sequence[Case], contrasts: bool) -> Iterator[tuple[str, str]]:
    first_on: dict[str, str] = {}
    for case in cases:
        if case.turn and (thread := case.turn.thread) and first_on.setdefault(thread, case.id) != case.id:
            yield case.id, first_on[thread]
        for name in (*case.after, *(case.differs_from if contrasts else ())):
            yield case.id, name


def _in_order(turns: list[Case]) -> list[Case]:
    """By id, with t2 before t10, except that a turn waits for those that it comes `after`."""
    by_id = {case.id: case for case in turns}
    blockers = {case.id: set(case.after) & by_id.keys() for case in turns}
    followers: dict[str, list[str]] = {}
    for name, earlier in blockers.items():
        for blocker in earlier:
            followers.setdefault(blocker, []).append(name)
    ready = sorted(_rank(name) for name, earlier in blockers.items() if not earlier)
    ordered = []
    while ready:
        _, name = heapq.heappop(ready)
        ordered.append(by_id[name])
        for follower in followers.get(name, ()):
            blockers[follower].remove(name)
            if not blockers[follower]:
                heapq.heappush(ready, _rank(follower))
    if stuck := sorted(name for name, earlier in blockers.items() if earlier):
        raise InvalidInput(f"`after` goes round in a circle among {', '.join(stuck[:10])}", by_id[stuck[0]].place)
    return ordered


def _rank(name: str) -> tuple[list[str | int], str]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split("([0-9]+)", name))], name
