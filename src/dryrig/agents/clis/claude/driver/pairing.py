"""Which line of the debug log belongs to which hook in the stream. The two share no id."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dryrig.agents.clis.claude.driver.debug_log import Logged, parse_time
from dryrig.agents.clis.claude.driver.stream import Stream
from dryrig.agents.clis.claude.hooks.events import EVENTS


def in_declared_order(hooks: list[Logged], declared: list[tuple[str, str]]) -> list[Logged]:
    """The stream starts an event's hooks in the order of their declarations, but they race to the background.

    `declared` has the event and command of each hook.
    """
    rank = {hook: position for position, hook in reversed(list(enumerate(declared)))}
    places: dict[tuple[str, str, int], list[int]] = {}
    for place, hook in enumerate(hooks):
        if hook.in_background and (hook.event, hook.command) in rank:
            places.setdefault((hook.event, hook.subject, hook.batch), []).append(place)
    ordered = list(hooks)
    for batch in places.values():
        ranked = sorted((hooks[place] for place in batch), key=lambda hook: rank[hook.event, hook.command])
        for place, hook in zip(batch, ranked, strict=True):
            ordered[place] = hook
    return ordered


def pair(stream: Stream, unclaimed: list[Logged]) -> dict[str, Logged]:
    """The line for each hook id that has a response. Those lines are taken out of `unclaimed`."""
    responses = {message["hook_id"]: message for _, message in stream.system("hook_response")}
    entries: dict[str, Logged] = {}
    # A command's ending is logged just before its response.
    for fits in (_same_ending, _ending_restated):
        for hook_id, response in responses.items():
            if hook_id not in entries and (entry := _claim(response, unclaimed, fits)):
                entries[hook_id] = entry
    # The others are logged as they start, so they go by that order, counting those that never answered.
    started = {message["hook_id"]: {**message, "written_at": None} for _, message in stream.system("hook_started")}
    for hook_id, message in (started | responses).items():
        if hook_id not in entries and (entry := _claim(message, unclaimed, _no_ending_logged)):
            entries[hook_id] = entry
    unclaimed += [entry for hook_id, entry in entries.items() if hook_id not in responses]
    return entries


def _claim(response: dict[str, Any], unclaimed: list[Logged], fits: Callable[[Logged, Any], bool]) -> Logged | None:
    written = parse_time(response["written_at"]) if response.get("written_at") else float("inf")
    subject = response["hook_name"].partition(":")[2]
    fitting = [
        entry
        for entry in unclaimed
        if entry.event == response["hook_event"] and entry.at <= written and subject in ("", entry.subject)
        if fits(entry, response)
    ]
    is_http = (response.get("exit_code") or 0) >= 200
    entry = min(fitting, key=lambda entry: ((entry.kind == "http") != is_http, entry.in_background), default=None)
    if entry:
        unclaimed.remove(entry)
    return entry


def _no_ending_logged(entry: Logged, _response: dict[str, Any]) -> bool:
    return entry.kind != "command" or entry.in_background


def _same_ending(entry: Logged, response: dict[str, Any]) -> bool:
    if _no_ending_logged(entry, response) or EVENTS[entry.event].aside:
        return False
    if response.get("outcome") == "cancelled":
        return entry.timed_out
    return entry.exit_code is not None and entry.exit_code == response.get("exit_code")


def _ending_restated(entry: Logged, response: dict[str, Any]) -> bool:
    """The stream shows status 1 for a signal, a failed start and a reply for the wrong event."""
    is_plain = not _no_ending_logged(entry, response) and not EVENTS[entry.event].aside
    return is_plain and response.get("exit_code") in (1, None)
