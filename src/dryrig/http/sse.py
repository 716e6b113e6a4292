"""A parser for server-sent events, by the WHATWG rules. dryrig never reconnects, so it ignores `id` and `retry`."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec


class EventStream(msgspec.Struct, frozen=True):
    """The events that a browser would dispatch, and what it would silently drop."""

    # Name, data, and the time of the chunk that completed the event.
    events: list[tuple[str, str, float]]
    # The partial data of the event in which the stream ended, or None if it ended between events.
    unfinished: str | None
    # Lines that are neither a comment nor a known field.
    stray_lines: list[str]
    # The names of events that had no `data` line.
    dataless: list[str]


def parse_sse(chunks: Iterable[tuple[float, bytes]]) -> EventStream:
    """Parse a stream of (arrival time, bytes) chunks, in linear time wherever the chunks are split."""
    events: list[tuple[str, str, float]] = []
    stray_lines: list[str] = []
    dataless: list[str] = []
    partial_line: list[bytes] = []
    data: list[str] = []
    name, has_id, at_start, after_cr = "", False, True, False

    for at_ms, chunk in chunks:
        if not chunk:
            continue
        if after_cr:
            chunk = chunk.removeprefix(b"\n")
        after_cr = chunk[-1:] == b"\r"
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        whole_lines, line_end, rest = chunk.rpartition(b"\n")
        if line_end and partial_line:
            whole_lines = b"".join([*partial_line, whole_lines])
            partial_line = []
        if rest:
            partial_line.append(rest)
        if not line_end:
            continue

        # No UTF-8 sequence holds a line end, so whole lines decode on their own.
        text = whole_lines.decode("utf-8", "replace")
        if at_start:
            text, at_start = text.removeprefix("\ufeff"), False
        for line in text.split("\n"):
            if not line:
                if data:
                    events.append((name or "message", "\n".join(data), at_ms))
                    data = []
                elif name:
                    dataless.append(name)
                name, has_id = "", False
                continue
            field, _, value = line.partition(":")
            if field == "data":
                data.append(value.removeprefix(" "))
            elif field == "event":
                name = value.removeprefix(" ")
            elif field == "id":
                has_id = True
            elif field and field != "retry":
                stray_lines.append(line)

    last_line = b"".join(partial_line).decode("utf-8-sig" if at_start else "utf-8", "replace")
    if last_line.startswith("data:"):
        data.append(last_line[5:].removeprefix(" "))
    unfinished = "\n".join(data) if data or name or has_id or last_line.strip() else None
    return EventStream(events, unfinished, stray_lines, dataless)
