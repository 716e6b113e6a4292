"""The log of the connections that one run attempted."""

import threading
import time

import msgspec

from dryrig.core.endpoints import Endpoint
from dryrig.core.events import Egress, EgressProtocol
from dryrig.sandbox.egress.rules import EgressMode

MAX_ENTRIES = 10_000


class EgressLog:
    """A thread-safe log of attempts. Attempts on the same host and port share one entry."""

    def __init__(self, mode: EgressMode, *, sandboxed: bool, notes: list[str]) -> None:
        self.wanted = sandboxed and mode != "deny"
        self.allowed: tuple[Endpoint, ...] = mode if isinstance(mode, tuple) else ()
        self.started_at = time.monotonic()
        # Set once a command has run with the monitor attached.
        self.watched = False
        self._gap: str | None = None
        if not sandboxed:
            self._gap = 'the run was not sandboxed; pass sandbox="strict"'
        elif mode == "deny":
            self._gap = 'egress="deny" refuses connections without recording them; pass egress="record"'
        self._notes = notes
        self._entries: dict[tuple[str, int | None, str, bool], Egress] = {}
        self._lock = threading.Lock()

    @property
    def gap(self) -> str | None:
        """The reason why the log is incomplete, or None if it is complete."""
        return self._gap or (None if self.watched else "no command was started")

    def add(self, host: str, port: int | None, protocol: EgressProtocol, *, allowed: bool) -> None:
        key = host, port, protocol, allowed
        with self._lock:
            if known := self._entries.get(key):
                self._entries[key] = msgspec.structs.replace(known, attempts=known.attempts + 1)
            elif len(self._entries) < MAX_ENTRIES:
                at_ms = (time.monotonic() - self.started_at) * 1000
                self._entries[key] = Egress(at_ms=at_ms, host=host, port=port, protocol=protocol, allowed=allowed)
            else:
                self.mark_incomplete(f"records were dropped: the run tried more than {MAX_ENTRIES:,} hosts and ports")

    def retract(self, host: str, port: int | None, protocol: EgressProtocol, attempts: int) -> None:
        """Remove rejected attempts that turned out to be for a server inside the sandbox."""
        key = host, port, protocol, False
        with self._lock:
            if (known := self._entries.pop(key, None)) and known.attempts > attempts:
                self._entries[key] = msgspec.structs.replace(known, attempts=known.attempts - attempts)

    def mark_incomplete(self, reason: str) -> None:
        self._gap = self._gap or reason

    def fall_back(self, error: str) -> None:
        """Record that the sandbox's network could not be watched, so every connection is denied unrecorded."""
        if self.wanted:
            reason = f"the sandbox fell back to deny-only, since its network cannot be watched ({error})"
            self.mark_incomplete(reason)
            self.note(f"{reason}: every connection is refused, allowed ones too, and none is recorded")

    def note(self, text: str) -> None:
        if text not in self._notes and len(self._notes) < 100:
            self._notes.append(text)

    def events(self) -> list[Egress]:
        """Return the entries. A DNS lookup is listed only if no connection to that name followed."""
        with self._lock:
            entries = list(self._entries.values())
        connected = {entry.host for entry in entries if entry.protocol != "dns"}
        return [entry for entry in entries if entry.protocol != "dns" or entry.host not in connected]
