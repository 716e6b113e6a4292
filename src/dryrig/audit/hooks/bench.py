"""Running one hook on one event, in a fresh project, and keeping what it did."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import hashlib
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from dryrig.agents.hooks.dialect import HookRules, HookSite
from dryrig.agents.hooks.probes import HookEvent, Misread
from dryrig.agents.personal_settings import personal_files
from dryrig.agents.plugin import Hook, Plugin
from dryrig.audit.hooks import tracing
from dryrig.audit.hooks.losses import Loss, losses_of
from dryrig.audit.hooks.source import settings_variables
from dryrig.core.errors import DryrigError, MissingEvidence
from dryrig.core.events import HookEffect, HookFiring
from dryrig.sandbox.egress.log import EgressLog
from dryrig.sandbox.supervisor_main import remove_tree
from dryrig.sandbox.workspace import Workspace

# A hook that the CLI would wait longer for is given up after this many seconds.
PATIENCE = 10.0
BRANCH = "work"
_MAX_KEPT = 200_000
# Where a trial's input came from. A `combined` one holds many mined words, and an `unvetted` one nobody should approve.
Origin = Literal["ordinary", "mined", "combined", "unvetted"]


@dataclass(frozen=True, kw_only=True)
class Trial:
    event: HookEvent
    origin: Origin
    firing: HookFiring
    losses: tuple[Loss, ...]
    # It was still running when our patience ended, though the CLI would have waited.
    abandoned: bool
    hosts: tuple[str, ...]
    written: tuple[str, ...]
    # Only for a traced run: the missing programs that it called, and the exceptions in its own files.
    called: tuple[str, ...]
    raised: tuple[tracing.Raised, ...]
    # Only for a traced run: why the hook would count as crashed if its helpers' stderr were not thrown away.
    hidden_crash: str
    payload: HookEvent
    plugin_root: str | None
    search_path: str

    @property
    def effect(self) -> HookEffect:
        return self.firing.effect

    @property
    def stdout(self) -> str:
        return (self.firing.stdout or "").strip()

    @property
    def stderr(self) -> str:
        return (self.firing.stderr or "").strip()

    @property
    def refused(self) -> bool:
        return self.effect.stops and not self.effect.crash

    @property
    def acted(self) -> bool:
        effect = self.effect
        decided = effect.stops or effect.approved or effect.halted or effect.updated_input is not None
        return not effect.crash and (decided or bool(effect.model_text or effect.later_text))


class Bench:
    """Leave it as a context manager when the hook's trials are over."""

    def __init__(self, plugin: Plugin, hook: Hook, rules: HookRules, *, confined: bool) -> None:
        self.plugin, self.hook, self.rules, self.confined = plugin, hook, rules, confined
        self.root = hook.plugin_root or plugin.root
        self._stack = contextlib.ExitStack()
        self._workspace: Workspace | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._workspace = None
        self._stack.close()

    def run(
        self,
        event: HookEvent,
        origin: Origin,
        *,
        spaced: bool = False,
        traced_without: Sequence[str] | None = None,
        altered: Callable[[HookEvent], HookEvent] | None = None,
        supplied: Sequence[Misread] = (),
        files: Mapping[str, str] | None = None,
    ) -> Trial:
        """The options set up what a user would not have, to see what then changes.

        `spaced` puts a space into the paths of the plugin and the project; otherwise they have none.
        `traced_without` traces the hook, and names the programs that may be missing.
        `supplied` are fields and variables that the hook is given although the CLI never would.
        `files` are added to the project.
        """
        workspace = self._fresh_workspace()
        site = self._site(workspace, event, spaced=spaced)
        workspace.write_files(files or {})
        payload = self.rules.payload({**event, "cwd": site.project_root}, workspace)
        sent, env = _supply(altered(payload) if altered else payload, supplied)
        hook = self.hook
        if traced_without is not None:
            own = settings_variables(hook)
            traced = tracing.instrument(workspace, site.plugin_root or site.project_root, traced_without, own)
            # Bubblewrap runs on the host with `env`, so nothing of the project's may go there.
            env |= {name: value for name, value in traced.items() if name not in own}
            hook = dataclasses.replace(hook, project_env={**own, **traced} if own else {})
        its_own = self.rules.time_limit(self.hook)
        limit = min(its_own or PATIENCE, PATIENCE)
        workspace.watch()
        finished = self.rules.start(hook, sent, dataclasses.replace(site, env=env), limit)
        abandoned = finished.stopped == "timeout" and limit != its_own
        interpret = functools.partial(self.rules.interpret, self.hook, payload)
        if finished.stopped == "output":
            effect = HookEffect(crash="it printed without end")
        else:
            effect = HookEffect() if abandoned else interpret(finished)
        unsilenced = dataclasses.replace(finished, exit_code=0, stderr=tracing.complaints(workspace), stopped=None)
        trial = Trial(
            event=event,
            origin=origin,
            firing=HookFiring(
                event=self.hook.event,
                command=self.hook.command,
                exit_code=finished.exit_code,
                stdout=finished.stdout[:_MAX_KEPT],
                stderr=finished.stderr[:_MAX_KEPT],
                timed_out=finished.stopped == "timeout" and not abandoned,
                duration_ms=finished.duration_ms,
                effect=effect,
            ),
            losses=losses_of(effect, finished, interpret),
            abandoned=abandoned,
            hosts=tuple(map(str, workspace.egress.events())),
            written=_written(workspace),
            called=tracing.called(workspace),
            raised=tracing.raised(workspace),
            hidden_crash=interpret(unsilenced).crash if unsilenced.stderr else "",
            payload=payload,
            plugin_root=site.plugin_root,
            search_path=workspace.environment()["PATH"],
        )
        if spaced:
            self.__exit__()
        return trial

    def why_skipped(self, event: HookEvent) -> str | None:
        workspace = self._fresh_workspace()
        site = self._site(workspace, event, spaced=False)
        return self.rules.why_skipped(
            self.hook, self.rules.payload({**event, "cwd": site.project_root}, workspace), site
        )

    @functools.cached_property
    def _personal_files(self) -> tuple[str, ...]:
        return personal_files(self.plugin.root)

    def _fresh_workspace(self) -> Workspace:
        """Mounting a large plugin takes as long as a hook does, so the mount is kept and all else is emptied."""
        if self._workspace and self.hook.plugin_root and self.confined:
            for folder in (self._workspace.project, self._workspace.state):
                remove_tree(str(folder))
                folder.mkdir()
            self._workspace.egress = EgressLog(None, confined=True, notes=[])
        else:
            self._stack.close()
            self._workspace = self._stack.enter_context(Workspace(confined=self.confined))
        return self._workspace

    def _site(self, workspace: Workspace, event: HookEvent, *, spaced: bool) -> HookSite:
        root, home = self.hook.plugin_root, Path("/Jo Doe" if spaced else "/jo")
        if root is None:
            workspace.copy_in(self.plugin.root, without=self._personal_files)
        if not workspace.holds(".git"):
            workspace.write_files(_repository())
        for path, text in self.rules.probing.files_for(event).items():
            # A mined word need not be a path that can exist.
            with contextlib.suppress(DryrigError, OSError):
                workspace.write_files({} if workspace.holds(path) else {path: text})
        project = workspace.inner_project
        return HookSite(
            workspace=workspace,
            project_root=workspace.mount_plugin(home / "my project", content=workspace.project) if spaced else project,
            plugin_root=workspace.mount_plugin(home / root.name.replace(" ", "-"), content=root) if root else None,
            plugin_name=self.plugin.name,
            env={},
        )


def _supply(payload: HookEvent, misreads: Sequence[Misread]) -> tuple[HookEvent, dict[str, str]]:
    sent, env = copy.deepcopy(payload), {}
    for misread in (misread for misread in misreads if misread.meant and misread.meant[0] in payload):
        value = payload[misread.meant[0]]
        value = value.get(misread.meant[1], "") if len(misread.meant) > 1 else value
        *parents, name = misread.name.split(".")
        if misread.is_variable:
            env[name] = value if isinstance(value, str) else json.dumps(value)
        else:
            (sent.setdefault(parents[0], {}) if parents else sent)[name] = value
    return sent, env


def _written(workspace: Workspace) -> tuple[str, ...]:
    try:
        changed = [one for one in workspace.file_states() if one.change != "unchanged" and one.kind != "folder"]
    except MissingEvidence:
        return ()
    return tuple(one.path for one in changed if not one.path.startswith(".git/"))


def _repository() -> dict[str, str | bytes]:
    """A git repository with one empty commit on a feature branch, as most hooks take for granted."""
    files: dict[str, str | bytes] = {".git/HEAD": f"ref: refs/heads/{BRANCH}\n"}

    def store(kind: str, body: str) -> str:
        data = f"{kind} {len(body)}\0{body}".encode()
        name = hashlib.sha1(data, usedforsecurity=False).hexdigest()
        files[f".git/objects/{name[:2]}/{name[2:]}"] = zlib.compress(data)
        return name

    person = "Jo <jo@example.test> 1700000000 +0000"
    commit = store("commit", f"tree {store('tree', '')}\nauthor {person}\ncommitter {person}\n\nStart\n")
    return files | {f".git/refs/heads/{branch}": f"{commit}\n" for branch in ("main", BRANCH)}
