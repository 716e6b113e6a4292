"""`Driver`: the part of a CLI's support that must be code, and what it exchanges with the session."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from dryrig.agents.errors import AgentRunError
from dryrig.agents.plugin import Plugin
from dryrig.agents.profile import Limits, Profile
from dryrig.agents.spec import AgentSpec
from dryrig.core.errors import InvalidInput
from dryrig.core.events import AnyEvent, ModelRequest
from dryrig.core.trace import Evidence, Truncation
from dryrig.files.documents import display_path
from dryrig.llm.backend import ModelBackend, ModelClient
from dryrig.sandbox.process import ChildProcess, ProcessResult
from dryrig.sandbox.workspace import Workspace

if TYPE_CHECKING:
    from dryrig.agents.world.fakes import Fakes


@dataclass(kw_only=True)
class RunContext:
    """One agent run, as its driver sees it.

    Attributes:
        profile: The CLI's profile.
        spec: The arguments of `run_agent`. Remote sources have been fetched.
        workspace: The run's folders.
        program: The CLI's executable, on the host.
        notes: Remarks on the set-up, which the driver may add to. They go into the trace and into any error.
        plugins: What `read_plugin` has read.
        path_names: What `with_user_paths` calls each file or folder that the driver made, by its path in the run.
        started_at: When the CLI was started, by `time.time`.
        fakes: The fake programs and MCP servers, if there are any. The driver must register the servers.
    """

    profile: Profile
    spec: AgentSpec
    workspace: Workspace
    program: Path
    notes: list[str] = field(default_factory=list)
    plugins: list[Plugin] = field(default_factory=list)
    path_names: dict[str, str] = field(default_factory=dict)
    started_at: float = field(default_factory=time.time)
    fakes: Fakes | None = None

    def elapsed_ms(self, at: float | None = None) -> float:
        """Return the milliseconds from the start of the CLI until `at`, a value of `time.time`, or until now."""
        return ((time.time() if at is None else at) - self.started_at) * 1000

    def read_plugin(self, root: Path, *, in_workspace: bool = False) -> Plugin | None:
        """Read a plugin or project, and note its faults. They only explain: the CLI decides whether it loads.

        Args:
            root: Its folder on the host.
            in_workspace: Whether it was copied into the workspace, where `files` may have replaced parts of it.

        Returns:
            The plugin, or None if it cannot be read.
        """
        # The loader is slow to import, and a run without a plugin does not need it.
        from dryrig.agents.loader.assembly import load

        try:
            plugin = load(root, self.profile)
        except InvalidInput as error:
            self.notes.append(str(error))
            return None
        if in_workspace:
            plugin = plugin.with_files_replaced(self.spec.files)
        self.plugins.append(plugin)
        self.notes += map(str, plugin.faults)
        return plugin

    def expose_program(self, package: Path | None = None) -> str:
        """Make the CLI readable in the sandbox, with any `package` folder that holds it, and return its path there."""
        program, workspace = self.program, self.workspace
        if not workspace.sandboxed:
            return str(program)
        # An npm install is a script that needs the other packages of its scope, where they are.
        for folder in program.parents:
            if folder.name.startswith("@") and folder.parent.name == "node_modules":
                workspace.allow_reading(folder)
                return str(program)
        inner_path = f"/opt/dryrig/{self.profile.name}"
        workspace.allow_reading(package or program, inner_path)
        return f"{inner_path}/{program.relative_to(package)}" if package else inner_path

    def note_overridden(self, pinned: Collection[str], requested: Collection[str]) -> None:
        """Note which of the environment variables that the user `requested` are overridden by `pinned` ones."""
        if names := sorted(set(pinned) & set(requested)):
            self.notes.append(f"dryrig sets {', '.join(names)} itself, to keep the run on its model")

    def with_user_paths(self, text: str) -> str:
        """Return `text` with the run's own paths replaced by those that the user knows."""
        for inner_path, name in self.path_names.items():
            text = text.replace(inner_path, name)
        project = f"{display_path(self.spec.plugin)}/" if self.spec.plugin else ""
        return text.replace(f"{self.workspace.inner_project}/", project)


@dataclass(frozen=True)
class Launch:
    """How to start a CLI.

    Args:
        argv: The command line, with paths as the run sees them.
        env: Environment variables, on top of the workspace's own.
    """

    argv: Sequence[str]
    env: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Observations:
    """What a driver saw of a run. The session adds the model's requests, the files, the egress and the usage.

    Args:
        answered: Whether the CLI answered every prompt. If not, the run is an error.
        output: The agent's last answer.
        events: Prompts, replies, tool calls, hook firings and the like, and a `Session` if the CLI described itself.
        observed: Which of "output", "tools" and "hooks" were seen in full. A check on any other is inconclusive.
        unobserved: Why some evidence is missing from this run, by its name.
        requests: The model's requests, if the driver has annotated them.
        call_ids: The ids of the model's calls that the CLI reported, if they are not those of the tool calls.
        declared_hooks: The command of every declared hook, fired or not. None if they are not known.
        not_loaded: Hooks that the CLI left out.
        unplayed: Parts of the test that the CLI cannot run. With any, every check is inconclusive.
        truncated: Why the code under test did not finish.
        limits: What this run cannot show, beyond the profile's limits.
        notes: What is worth knowing when a check fails.
        estimated_cost: The CLI's own figure for the run, in US dollars.
        setup_errors: Why the CLI was sent no prompt.
        run_errors: Why the run cannot be scored, even if the CLI answered every prompt.
        pending_hook: The name of a hook that was still running, for the message about a timeout.
        session_id: The id with which the CLI can resume the conversation.
        error_output: What to quote if the CLI ended early. The default is its stderr.
    """

    answered: bool
    output: str = ""
    events: Sequence[AnyEvent] = ()
    observed: tuple[Evidence, ...] = ("output",)
    unobserved: Mapping[str, str] = field(default_factory=dict)
    requests: Sequence[ModelRequest] | None = None
    call_ids: Collection[str] | None = None
    declared_hooks: Sequence[str] | None = None
    not_loaded: Sequence[str] = ()
    unplayed: Sequence[str] = ()
    truncated: Collection[Truncation] = ()
    limits: Limits = field(default_factory=Limits)
    notes: Sequence[str] = ()
    estimated_cost: float | None = None
    setup_errors: Sequence[AgentRunError] = ()
    run_errors: Sequence[AgentRunError] = ()
    pending_hook: str = ""
    session_id: str = ""
    error_output: str | None = None


class Driver(ABC):
    """Runs one CLI once. The session creates a driver for each run, and calls `prepare`, `converse` and `observe`.

    Args:
        run: The run.

    Attributes:
        client: What the model needs to know about this CLI. Replace it to translate tools or to identify subagents.
    """

    def __init__(self, run: RunContext) -> None:
        self.run = run
        self.client = ModelClient()

    @abstractmethod
    def prepare(self, model_url: str) -> Launch | Sequence[Launch]:
        """Write the CLI's configuration. The project and `files` are already in the workspace.

        Args:
            model_url: The base URL of the model, without `/v1`. The CLI must send every request there.

        Returns:
            How to start the CLI. A CLI that needs one process for each prompt returns a launch for each. They run in
            order, within one timeout, until one fails. The project, the home and `workspace.state` last between them.

        Raises:
            InvalidInput: If the CLI cannot use an argument of the run.
        """

    def resume(self, session_id: str) -> Launch:
        """Forget any conversation so far, and return how to start the CLI so that it resumes a session.

        It is called after `prepare`, for `transcript` and for `resume`. It may replace `client`.

        Args:
            session_id: The id of a transcript in the CLI's folder, or the one that `observe` reported.

        Returns:
            How to start the CLI.

        Raises:
            InvalidInput: If the CLI cannot resume a session, as by default.
        """
        raise InvalidInput(f"the adapter of {self.run.profile.name} cannot resume a session")

    def converse(self, child: ChildProcess, should_stop: Callable[[], bool]) -> None:
        """Talk to each process of the CLI until it ends. The default closes its input and waits.

        Args:
            child: The CLI's process. It is killed when this method returns.
            should_stop: Returns True once the run has failed, and this method should return.
        """
        child.write(b"", last=True)
        while child.wait() and not should_stop():
            pass

    @abstractmethod
    def observe(self, model: ModelBackend, finished: ProcessResult) -> Observations:
        """Report what happened. It is called after a timeout or a crash too.

        Args:
            model: The record of the model's `requests`, `verdicts` and `errors_sent`.
            finished: The exit status of the CLI's last process, and the output of them all.

        Returns:
            What the CLI showed.
        """
