"""The Responses API for the relay, with a real model's calls in the trace's terms."""

from __future__ import annotations

import dataclasses

from dryrig.agents.clis.codex.driver import tap
from dryrig.agents.clis.codex.driver.names import SHELL, Names
from dryrig.llm.relay import Served
from dryrig.llm.script import Call
from dryrig.llm.upstream import Received
from dryrig.llm.wires.responses_relay import ResponsesWire


class CodexWire(ResponsesWire):
    def __init__(self, names: Names) -> None:
        self._names = names
        self._may_have_moved = False

    def read_answer(self, received: Received) -> Served:
        served = super().read_answer(received)
        calls = tuple(call for native in served.turn.calls for call in self._replayable(native))
        return dataclasses.replace(served, turn=dataclasses.replace(served.turn, calls=calls))

    def _replayable(self, native: Call) -> list[Call]:
        """A command says where it ran if a script's would run elsewhere, as it does after a `cd`."""
        calls = self._names.portable(native)
        if native.tool != SHELL:
            return calls
        given, folder = calls[0].input, native.input.get("workdir") or self._names.cwd
        place = {"workdir": str(folder)} if self._may_have_moved or folder != self._names.cwd else {}
        self._may_have_moved |= tap.may_move(given["command"])
        return [Call("Bash", given | place)]
