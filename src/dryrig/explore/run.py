"""`Run`, the result of running one hook on one scenario, and the behaviour that it shows."""

from __future__ import annotations

import os
import re
from typing import Literal, NamedTuple, get_args

from dryrig.agents.hooks.dialect import HookSite
from dryrig.agents.hooks.hook_runner import HookOutcome
from dryrig.core.diagnostics import Diagnostic, Rule
from dryrig.core.errors import MissingEvidence
from dryrig.core.events import FileState, HookEffect
from dryrig.core.home_record import is_incidental
from dryrig.core.text import quote
from dryrig.explore.events import EventFactory
from dryrig.explore.observation import Exited, FieldRead, FileUsed, Observation, Printed, ProgramUsed
from dryrig.explore.programs import does_work, program_name
from dryrig.explore.scenario import FILE_FIELDS, HookEvent, Scenario
from dryrig.sandbox.workspace import Workspace

_MAX_OUTPUT_KEPT = 200_000
_CACHES = frozenset({".cache", "cache"})

# Where an input came from, the simplest first. `unvetted` is a call that no hook should approve unasked, `derived`
# comes from what the hook tests for, and `combined` holds many such texts at once.
InputKind = Literal["ordinary", "unvetted", "derived", "combined"]
INPUT_KINDS: tuple[InputKind, ...] = get_args(InputKind)


class Outcome(NamedTuple):
    """What a run did, as seen from outside and without its texts."""

    exit_code: int | None
    decisions: tuple[str, ...]
    crashed: bool
    lost: tuple[str, ...]  # The codes of the parts of its output that had no effect.
    prints: bool
    writes: bool


class Run:
    """One run of a hook. `text` is the command, path or prompt of its event."""

    def __init__(
        self,
        scenario: Scenario,
        kind: InputKind,
        events: EventFactory,
        payload: HookEvent,
        result: HookOutcome,
        site: HookSite,
    ) -> None:
        firing, workspace, text = result.firing, site.workspace, events.text_of(scenario.event)
        self._is_guard = events.is_guard
        self.scenario, self.event, self.kind, self.text, self.payload = scenario, scenario.event, kind, text, payload
        self.is_ordinary = kind == "ordinary"
        self.tool: str | None = self.event.get("tool_name")
        # The paths that the hook saw. `root` holds its code.
        self.plugin_root, self.project, self.home = site.plugin_root, site.project_root, workspace.inner_home
        self.root = site.plugin_root or site.project_root
        self.folders = dict(zip(FILE_FIELDS, (self.project, self.home, workspace.inner_temp), strict=True))
        self._watched = ("/dev/", "/proc/", f"{self.project}/", f"{self.home}/")
        # The CLI names files of its own in which a hook can leave variables for the session.
        named = (os.path.dirname(value) for value in events.spec.variables.values())
        self._read_by_cli = tuple(
            name.replace("{state}", workspace.inner_state) for name in named if "{state}/" in name
        )
        # A run without instruments takes this over from the instrumented run that it confirms.
        self.observation, self.traced = Observation(), False

        self.firing, self.started, self.missing_program = firing, result.started, result.missing_program
        self.abandoned = result.aborted == "timeout"  # It was stopped, though the CLI would have waited.
        self.timed_out = firing.timed_out and not self.abandoned
        self.exit_code, self.duration_ms = firing.exit_code, firing.duration_ms or 0
        self.raw_stdout = (firing.stdout or "")[:_MAX_OUTPUT_KEPT]
        self.raw_stderr = (firing.stderr or "")[:_MAX_OUTPUT_KEPT]
        self.stdout, self.stderr = self.raw_stdout.strip(), self.raw_stderr.strip()
        self.is_silent = not self.stdout and not self.stderr
        self.hosts = list(map(str, workspace.egress.events()))
        # The text of each file that it changed in the project or, as `~/path`, in the home.
        made_up = scenario.file_names
        self.changed_files = _changed_files(workspace)
        changed = (item for item in self.changed_files if item.change != "deleted" or item.path not in made_up)
        # A cache of its own is no effect that a user could notice.
        self.written = {state.path: state.text or "" for state in changed if _CACHES.isdisjoint(state.path.split("/"))}

        self.effect = effect = HookEffect() if self.abandoned else firing.effect
        self.told_model = bool(effect.model_text or effect.later_text)
        # A crash can block too, but that is not the hook's decision.
        rewrites = effect.updated_input not in (None, payload.get("tool_input"))
        decided = effect.stops or effect.approved or effect.halted or rewrites
        self.blocked = effect.stops and not effect.crash
        self.acted = (decided or self.told_model) and not effect.crash

        decisions = {
            "blocks": effect.blocked,
            "asks": effect.asked,
            "approves": effect.approved,
            "ends the turn": effect.halted,
            "rewrites": rewrites,
            "adds context": self.told_model and not effect.stops,
            "tells the user": bool(effect.user_text) and not effect.stops and not self.exit_code,
        }
        taken = tuple(name for name, is_taken in decisions.items() if is_taken and not effect.crash)
        self.outcome = Outcome(
            self.exit_code, taken, bool(effect.crash), effect.lost_codes, bool(self.stdout), bool(self.written)
        )

    @property
    def behaviour(self) -> object:
        """Equal for runs that end alike, and for the same reason in the code."""
        places = {step.at for step in self.observation.steps if isinstance(step, Exited | Printed)}
        return self.outcome, frozenset(places), frozenset(self.programs), bool(self.side_effects)

    @property
    def programs(self) -> list[str]:
        """The programs that it started to get work done, as opposed to those that read or reshape text."""
        calls = (step for step in self.observation.of(ProgramUsed) if step.found and not step.is_lookup)
        started = (step for step in calls if does_work(step.argv, self.root) and not self.hands_over_to(step))
        names = ((program_name(step.argv), step.exit_code) for step in started)
        return list(dict.fromkeys(name for name, status in names if not status or name in self.scenario.fake_programs))

    @property
    def side_effects(self) -> list[str]:
        """The files that it changed, also those outside the project and the home."""
        if self.written:
            return list(self.written)
        written = (step.path for step in self.observation.of(FileUsed) if step.use == "write" and step.kind != "folder")
        return [
            path
            for path in dict.fromkeys(written)
            if not path.startswith(self._watched) or path.startswith(self._read_by_cli)
        ]

    @property
    def contacted(self) -> list[str]:
        """The hosts that it tried to reach, unless a program may have done so to fetch what it needs."""
        fetches = any(step.exit_code and step.argv[0] != "curl" for step in self.observation.of(ProgramUsed))
        return [] if fetches or not self.observation.steps or self.exit_code else self.hosts

    @property
    def has_effect(self) -> bool:
        """Whether it did anything at all that a user could notice, other than fail."""
        is_noticed = self.outcome.decisions or self.side_effects or self.programs or self.contacted
        # A made-up value that names a program only makes the hook fail.
        is_accident = any(step.argv[0] in self.scenario.env.values() for step in self.observation.of(ProgramUsed))
        return bool(is_noticed) and not (self.effect.crash or self.abandoned or is_accident)

    def hands_over_to(self, call: ProgramUsed) -> bool:
        """Return whether a program is all there is to the hook, so that only it knows what to do with the event."""
        if call.at.file or self.observation.of(FieldRead):
            return False
        # A path or a sentence among its arguments tells it what to do, as a subcommand does not.
        is_told = any(re.search(r"[ /.]", word) for word in call.argv[1:])
        is_real = call.found and os.path.basename(call.argv[0]) not in self.scenario.fake_programs
        return self._is_guard or any("hook" in word for word in call.argv) or not (is_told or is_real)

    def ignored(self, rule: Rule) -> Diagnostic | None:
        """Return the diagnostic, if the CLI ignored some of the output for this reason."""
        return next((loss for loss in self.effect.diagnostics if loss.code == rule.code), None)

    def describe_result(self) -> str:
        """Return how the hook ended and what it printed, as the predicate of a sentence."""
        streams = {"stdout": self.stdout, "stderr": self.stderr}
        output = " and ".join(f"{name} {quote(text, 160)}" for name, text in streams.items() if text)
        ending = "was stopped" if self.exit_code is None else f"exited with {self.exit_code}"
        return f"{ending}, with {output or 'no output'}"


def _changed_files(workspace: Workspace) -> list[FileState]:
    try:
        states = [*workspace.changes.file_states(changed_only=True), *workspace.home.record().files]
    except MissingEvidence:
        return []
    changed = (state for state in states if state.change != "unchanged" and state.kind != "folder")
    return [state for state in changed if not is_incidental(state.path)]
