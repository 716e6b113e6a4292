"""The process in which a worker runs hook and agent trials: `python -m dryrig.runner.dask.child`."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pickle
import queue
import tempfile
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dryrig.agents.api import run_agent_spec
from dryrig.cases.target_sections import agent_target, hook_target, spec_from
from dryrig.core.errors import DryrigError, SetupError
from dryrig.core.events import Part
from dryrig.core.trace import Trace
from dryrig.runner.dask.messages import Assignment, ModelState
from dryrig.runner.dask.shared_models import MODEL_VARIABLES, SharedModel
from dryrig.runner.dask.snapshot import moved_folders, unpack
from dryrig.sandbox.process import Cancelled, cancellation
from dryrig.sandbox.supervisor import Supervisor

# How long a cancelled trial may take to clean up. Its supervisors finish the job in any case.
_ENDING_SECONDS = 10.0


class _Server:
    def __init__(self, channel: Connection) -> None:
        self._channel, self._sending = channel, threading.Lock()
        self._inbox: queue.Queue[Any] = queue.Queue()
        self._cancel = threading.Event()
        self._model: SharedModel | None = None
        # What the run has said of its models since this trial was asked for.
        self._states: dict[str, ModelState] = {}

    def serve(self) -> None:
        cancellation.set(self._cancel)
        threading.Thread(target=self._listen, daemon=True).start()
        packed, root, trouble = self._inbox.get(), Path(), None
        if packed is None:
            return
        try:
            root = Path(tempfile.mkdtemp(prefix="dryrig-copy-")).resolve()
            Supervisor.lease().own([root])
            os.chdir(unpack(packed, root))
        except (OSError, DryrigError) as error:
            trouble = SetupError(f"the project could not be copied to a worker: {error}")
        del packed
        while order := self._inbox.get():
            ticket, sealed = order
            self._model = None
            try:
                if trouble:
                    raise trouble
                ending: Any = _as_at_home(self._run(pickle.loads(sealed), ticket, root), root)
            except DryrigError as error:
                trace = getattr(error, "trace", None)
                ending = type(error), str(error).replace(str(root), ""), trace and _as_at_home(trace, root)
            except Exception as error:
                ending = RuntimeError, f"{type(error).__name__}: {error}", None
            self._send("answer", pickle.dumps((ending, self._model and self._model.report())))

    def _run(self, work: Assignment, ticket: str, root: Path) -> Trace:
        # The worker's own keys are never used.
        for name in MODEL_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(work.variables)
        written, folder = moved_folders(work.written, root), Path(f"{root}{work.folder}")
        if work.changes is None:
            run: Callable[[], Trace] | None
            run = hook_target(written, folder, work.checks) if work.kind == "hook" else agent_target(written, folder)[0]
            assert run
            return run()
        if work.model and work.state:
            self._model = SharedModel(ticket, lambda report: self._send("report", report), **work.model)
            for state in (work.state, self._states.get(self._model.name)):
                self._model.learn(state)
        spec = spec_from({"prompt": "-", **written}, folder)
        return run_agent_spec(dataclasses.replace(spec, **work.changes, live=self._model))

    def _send(self, kind: str, content: Any) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._channel.send((kind, content))

    def _listen(self) -> None:
        with contextlib.suppress(OSError, EOFError):
            while True:
                kind, content = self._channel.recv()
                self._states = content if kind == "states" else {}
                if kind != "states":
                    self._inbox.put(content)
                elif model := self._model:
                    model.learn(content.get(model.name))
        self._cancel.set()
        self._inbox.put(None)
        time.sleep(_ENDING_SECONDS)
        os._exit(1)


def _as_at_home(trace: Trace, root: Path) -> Trace:
    """With the caller's paths in place of the copy's, so that checks and the lock see what a local run gives."""
    prefix = str(root)

    def moved(value: Any) -> Any:
        if isinstance(value, str):
            return value.replace(prefix, "")
        if isinstance(value, dict):
            return {moved(key): moved(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(moved, value))
        if isinstance(value, Part):
            # Its spans tell a hook's output from its quoted command line, so they move with the text.
            spans = tuple((len(moved(value.text[:start])), len(moved(value.text[:end]))) for start, end in value.quoted)
            return replace(value, text=moved(value.text), quoted=spans)
        if isinstance(value, Struct):
            return replace(value, **{name: moved(getattr(value, name)) for name in value.__struct_fields__})
        return value

    at_home: Trace = moved(trace)
    return at_home


def main() -> None:
    channel = Connection(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with contextlib.suppress(Cancelled):
        _Server(channel).serve()


if __name__ == "__main__":
    main()
