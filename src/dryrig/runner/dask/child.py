"""The process in which a worker runs hook and agent trials: `python -m dryrig.runner.dask.child`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import pickle
import queue
import tempfile
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dryrig.agents.api import run_agent_spec
from dryrig.agents.dependencies.api import copy_root
from dryrig.agents.hooks.payloads import path_slug
from dryrig.cases.permission_tables import parse_permissions
from dryrig.cases.target_sections import parse_agent, parse_agent_spec, parse_hook
from dryrig.core.errors import DryrigError, SetupError
from dryrig.core.events import Part
from dryrig.core.trace import Trace
from dryrig.runner.dask.messages import Assignment, ModelState
from dryrig.runner.dask.shared_models import MODEL_VARIABLES, SharedModel
from dryrig.runner.dask.snapshot import map_folders_into, unpack
from dryrig.sandbox.process import Cancelled, cancellation
from dryrig.sandbox.supervisor import Supervisor

# How long a cancelled trial may take to clean up. Its supervisors finish the job in any case.
_SHUTDOWN_SECONDS = 10.0


class _TrialServer:
    """Unpacks the project, then runs each assignment that arrives on `channel`."""

    def __init__(self, channel: Connection) -> None:
        self._channel = channel
        self._send_lock = threading.Lock()
        self._inbox: queue.Queue[Any] = queue.Queue()
        self._cancel = threading.Event()
        self._model: SharedModel | None = None
        # The latest state of the run's models, if any has arrived since this trial was requested.
        self._states: dict[str, ModelState] = {}

    def serve(self) -> None:
        """Answer each request with a trace, or with an error's type, message and trace, until the socket closes."""
        cancellation.set(self._cancel)
        threading.Thread(target=self._listen, daemon=True).start()
        packed, root, unpack_error = self._inbox.get(), Path(), None
        if packed is None:
            return
        try:
            root = Path(tempfile.mkdtemp(prefix="dryrig-copy-")).resolve()
            Supervisor.lease().own(str(root))
            os.chdir(unpack(packed, root))
            copy_root.set(root)
        except (OSError, DryrigError) as error:
            unpack_error = SetupError(f"the project could not be copied to a worker: {error}")
        del packed
        while request := self._inbox.get():
            ticket, payload = request
            self._model = None
            try:
                if unpack_error:
                    raise unpack_error
                outcome: Any = self._run(pickle.loads(payload), ticket, root)
            except DryrigError as error:
                outcome = type(error), str(error), getattr(error, "trace", None), getattr(error, "path", ())
            except Exception as error:
                outcome = RuntimeError, f"{type(error).__name__}: {error}", None, ()
            outcome = outcome if unpack_error else _with_caller_paths(outcome, str(root), path_slug(str(root)))
            self._send("answer", pickle.dumps((outcome, self._model and self._model.report())))

    def _run(self, assignment: Assignment, ticket: str, root: Path) -> Trace:
        """Rebuild the run from its arguments, in the copy of the project at `root`, and run it."""
        # The worker's own keys are never used.
        for name in MODEL_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(assignment.variables)
        arguments, folder = map_folders_into(assignment.arguments, root), Path(f"{root}{assignment.folder}")
        if assignment.kind == "hook":
            return parse_hook(arguments, folder, assignment.checks)()
        if assignment.kind == "permissions":
            return parse_permissions(arguments, folder)()
        if assignment.changes is None:
            run, _ = parse_agent(arguments, folder)
            assert run
            return run()
        if assignment.model and assignment.state:
            self._model = SharedModel(ticket, lambda report: self._send("report", report), **assignment.model)
            for state in (assignment.state, self._states.get(self._model.name)):
                self._model.update(state)
        spec = parse_agent_spec({"prompt": "-", **arguments}, folder)
        return run_agent_spec(dataclasses.replace(spec, **assignment.changes, live=self._model))

    def _send(self, kind: str, content: Any) -> None:
        with self._send_lock, contextlib.suppress(OSError):
            self._channel.send((kind, content))

    def _listen(self) -> None:
        """Receive messages until the socket closes, then cancel the trial and end the process."""
        with contextlib.suppress(OSError, EOFError):
            while True:
                kind, content = self._channel.recv()
                self._states = content if kind == "states" else {}
                if kind != "states":
                    self._inbox.put(content)
                elif model := self._model:
                    model.update(content.get(model.name))
        self._cancel.set()
        self._inbox.put(None)
        time.sleep(_SHUTDOWN_SECONDS)
        os._exit(1)


def _with_caller_paths(value: Any, root: str, slug: str) -> Any:
    """Replace the copy's paths by the caller's, so that checks and the lock see the same trace as in a local run."""
    restore = functools.partial(_with_caller_paths, root=root, slug=slug)
    if isinstance(value, str):
        return value.replace(root, "").replace(slug, "")
    if isinstance(value, dict):
        return {restore(key): restore(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [restore(item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, Part):
        # Its spans tell a hook's output from its quoted command line, so they move with the text.
        spans = tuple((len(restore(value.text[:start])), len(restore(value.text[:end]))) for start, end in value.quoted)
        return replace(value, text=restore(value.text), quoted=spans)
    if isinstance(value, Struct):
        return replace(value, **{name: restore(getattr(value, name)) for name in value.__struct_fields__})
    return value


if __name__ == "__main__":
    connection = Connection(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with contextlib.suppress(Cancelled):
        _TrialServer(connection).serve()
