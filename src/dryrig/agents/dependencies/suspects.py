"""`Suspects`: which code of a run asked for what the cache lacks. A hook may hide that, so the time must tell."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dryrig.agents.dependencies.downloads import has_version
from dryrig.agents.dependencies.launches import code_of, names_package_manager, needed_programs, pinned_versions
from dryrig.agents.dependencies.mirror import MAX_MISSES, Mirror, Miss
from dryrig.agents.hooks.launchers import missing_dependency
from dryrig.core.events import HookFiring, ModelRequest, Session, ToolCall
from dryrig.core.trace import Trace

# A CLI reports a hook's end a little late, which moves its computed start too.
_LAG_MS = 20


class Suspects:
    """Assigns a mirror's misses. `started_at` is the run's start by `time.monotonic`, and `folders` hold its scripts.

    Attributes:
        of_hooks: What each hook may have asked for and not reported, by the `id` of its firing.
        of_others: What the model's commands and the MCP servers asked for.
    """

    def __init__(self, trace: Trace, mirror: Mirror, started_at: float, folders: Sequence[Path]) -> None:
        self.of_hooks: dict[int, list[str]] = defaultdict(list)
        self.of_others: list[str] = []
        self._trace, self._mirror = trace, mirror
        self._firings = [firing for firing in trace.of_type(HookFiring) if firing.kind == "command"]
        self._code = {line: code_of([line], folders) for line in {firing.command for firing in self._firings}}
        absent_versions = {line: list(self._absent_versions(code)) for line, code in self._code.items()}
        for firing in self._firings:
            self.of_hooks[id(firing)] += absent_versions[firing.command]
        if mirror.misses:
            self._starts = list(map(self._earliest_start, self._firings))
            self._by_hooks = {id(one): _reported([one.stderr, one.stdout]) for one in self._firings if one.effect.crash}
            self._by_calls = _reported(call.result for call in trace.of_type(ToolCall))
            self._by_servers = _reported(text for one in trace.of_type(Session) for text in one.mcp_errors.values())
        for miss in mirror.misses:
            suspects = self._hooks_behind(miss, (miss.at - started_at) * 1000)
            if not suspects:
                self.of_others.append(miss.description)
            for firing in suspects:
                self.of_hooks[id(firing)].append(miss.description)

    def _hooks_behind(self, miss: Miss, at_ms: float) -> list[HookFiring]:
        """Return the hooks that may have made a request, which is all of them if nothing shows who did."""
        if len(self._mirror.misses) >= MAX_MISSES:
            return self._firings
        running = self._running(at_ms)
        # Much code starts the same program, so one report of its absence clears nobody else.
        if starters := [one for one in running if miss.name in needed_programs(self._code[one.command])]:
            return starters
        if reporters := [one for one in running if miss.name in self._by_hooks.get(id(one), "")]:
            return reporters
        is_of_model = not running and (miss.name in self._by_calls or self._model_may_download(at_ms))
        return [] if is_of_model or miss.name in self._by_servers else running or self._firings

    def _running(self, at_ms: float) -> list[HookFiring]:
        started = [firing for firing, start in zip(self._firings, self._starts, strict=True) if start <= at_ms]
        # `run_hook` runs hooks in turn. In an agent run, a firing's time is its end.
        if self._trace.target == "hook":
            return sorted(started, key=lambda firing: firing.at_ms)[-1:]
        return [firing for firing in started if at_ms <= firing.at_ms]

    def _earliest_start(self, firing: HookFiring) -> float:
        if self._trace.target == "hook":
            return firing.at_ms
        # A CLI may report all the hooks of an event when the slowest has ended.
        longest = max(other.duration_ms or 0 for other in self._firings if other.event == firing.event)
        start = firing.at_ms - longest - _LAG_MS
        if firing.event.startswith("PostTool") and firing.duration_ms is not None:
            return start
        # Any other hook may follow a request directly, so the lag need not be trusted.
        requests = (one.at_ms for one in self._trace.of_type(ModelRequest) if one.kind == "main")
        return min(start, max((at_ms for at_ms in requests if at_ms < firing.at_ms), default=0))

    def _model_may_download(self, at_ms: float) -> bool:
        calls = (call for call in self._trace.of_type(ToolCall) if call.ran and call.at_ms <= at_ms)
        return any(names_package_manager(str(call.final_input.get("command", ""))) for call in calls)

    def _absent_versions(self, code: str) -> Iterator[str]:
        """Yield each package that the code pins to no cached version. A launcher sees that in a page, with no miss."""
        for package in sorted(self._mirror.served):
            pins = pinned_versions(code, package.name)
            page = self._mirror.page(package) if pins else None
            if page and not any(has_version(package, page, pin) for pin in pins):
                yield f"{package} {pins[0]}"


def _reported(outputs: Iterable[str | None]) -> str:
    """Return the outputs that report a missing dependency, spelt as the names of packages are."""
    return "\n".join(filter(missing_dependency, map(str, outputs))).lower().replace("_", "-")
