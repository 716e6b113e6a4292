"""Matching the hooks in the debug log with the hooks in the stream. The two share no id."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection

from dryrig.agents.clis.claude.driver.debug_log import LoggedHook, parse_time
from dryrig.agents.clis.claude.driver.transcript import ClaudeTranscript
from dryrig.agents.json_lines import Message


def in_declared_order(entries: list[LoggedHook], declared: list[tuple[str, str]]) -> list[LoggedHook]:
    """Return the entries with each batch of async hooks sorted as in `declared`, which has events and commands.

    The stream starts an event's hooks in that order, but they race to the background.
    """
    rank = {hook: position for position, hook in reversed(list(enumerate(declared)))}
    batches: dict[tuple[str, str, int], list[int]] = {}
    for index, entry in enumerate(entries):
        if entry.in_background and (entry.event, entry.command) in rank:
            batches.setdefault((entry.event, entry.subject, entry.batch), []).append(index)
    ordered = list(entries)
    for indexes in batches.values():
        ranked = sorted((entries[index] for index in indexes), key=lambda entry: rank[entry.event, entry.command])
        for index, entry in zip(indexes, ranked, strict=True):
            ordered[index] = entry
    return ordered


def match_entries(
    transcript: ClaudeTranscript, entries: list[LoggedHook], unstreamed_events: Collection[str]
) -> tuple[dict[str, LoggedHook], list[LoggedHook]]:
    """Return the log entry for each hook id in the stream, and the entries that have no response there."""
    responses = {message["hook_id"]: message for _, message in transcript.system("hook_response")}
    starts = {message["hook_id"]: {**message, "written_at": None} for _, message in transcript.system("hook_started")}
    unmatched = list(entries)
    matched: dict[str, LoggedHook] = {}

    def match_all(messages: dict[str, Message], fits: Callable[[LoggedHook, Message], bool]) -> None:
        for hook_id, message in messages.items():
            if hook_id in matched:
                continue
            if entry := _best_entry(message, [entry for entry in unmatched if fits(entry, message)]):
                unmatched.remove(entry)
                matched[hook_id] = entry

    def has_ending(entry: LoggedHook) -> bool:
        return not _is_logged_at_start(entry) and entry.event not in unstreamed_events

    # A command's ending is logged just before its response.
    match_all(responses, lambda entry, response: has_ending(entry) and _has_same_ending(entry, response))
    # The stream shows status 1 for a signal, a failed start and an answer for the wrong event.
    match_all(responses, lambda entry, response: has_ending(entry) and response.get("exit_code") in (1, None))
    # The other hooks go by the order in which they started, counting those that never answered.
    match_all(starts | responses, lambda entry, _: _is_logged_at_start(entry))
    return matched, unmatched + [entry for hook_id, entry in matched.items() if hook_id not in responses]


def _best_entry(message: Message, entries: list[LoggedHook]) -> LoggedHook | None:
    written_at = parse_time(message["written_at"]) if message.get("written_at") else math.inf
    subject = message["hook_name"].partition(":")[2]
    candidates = [
        entry
        for entry in entries
        if entry.event == message["hook_event"] and entry.at <= written_at and subject in ("", entry.subject)
    ]
    is_http = (message.get("exit_code") or 0) >= 200
    return min(candidates, key=lambda entry: ((entry.kind == "http") != is_http, entry.in_background), default=None)


def _is_logged_at_start(entry: LoggedHook) -> bool:
    return entry.kind != "command" or entry.in_background


def _has_same_ending(entry: LoggedHook, response: Message) -> bool:
    if response.get("outcome") == "cancelled":
        return entry.timed_out
    return entry.exit_code is not None and entry.exit_code == response.get("exit_code")
