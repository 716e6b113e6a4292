"""A real scheduler and real workers on loopback, in a folder of their own and with none of the caller's variables.

As a script it imports Dask once, and forks a process for each line that it reads, which saves most of their cost.
"""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys

LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
WORKERS_OWN_KEY = "the-key-of-the-worker-itself"


class LocalCluster:
    def __init__(self, folder):
        self.folder, self.scratch, self.log = folder, folder / "tmp", folder / "log"
        self.scratch.mkdir()
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(self.scratch)}
        with self.log.open("w") as log:
            self._forker = subprocess.Popen(
                [sys.executable, __file__],
                cwd=folder,
                env=env | {"ANTHROPIC_AUTH_TOKEN": WORKERS_OWN_KEY},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.workers = []

    def _ask(self, **order):
        print(json.dumps(order), file=self._forker.stdin, flush=True)
        return json.loads(self._forker.stdout.readline())

    def start_scheduler(self):
        self.scheduler, self.address = self._ask()

    def start_worker(self, threads=2, version=None):
        self.workers.append(self._ask(address=self.address, threads=threads, version=version)[0])
        return self.workers[-1]

    def kill(self, pid):
        os.kill(pid, signal.SIGKILL)
        self.workers = [other for other in self.workers if other != pid]

    def reset(self):
        for pid in [*self.workers, self.scheduler]:
            with contextlib.suppress(ProcessLookupError):
                self.kill(pid)

    def close(self):
        self._forker.communicate(timeout=60)

    @property
    def leftovers(self):
        return sorted(path.name for path in self.scratch.glob("dryrig-*"))


async def serve(address=None, threads=None, version=None):
    import distributed

    import dryrig

    if version == "none":
        sys.modules["dryrig"] = None
    dryrig.__version__ = version or dryrig.__version__
    if address:
        node = distributed.Worker(address, nthreads=threads, memory_limit=0, **LOOPBACK)
    else:
        node = distributed.Scheduler(port=0, **LOOPBACK)
    async with node:
        print(json.dumps([os.getpid(), node.address]), flush=True)
        await node.finished()


def fork_on_demand():
    import dask

    # Dask's profiler and monitors would cost more than the tests do.
    quiet = {"worker.profile.enabled": False, "admin.tick.interval": "1s", "admin.system-monitor.interval": "5s"}
    dask.config.set({f"distributed.{name}": value for name, value in quiet.items()})
    dask.config.set({"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []})
    import distributed  # noqa: F401

    import dryrig.pipelines.client
    import dryrig.runner.dask.worker  # noqa: F401

    started = []
    for line in sys.stdin:
        if not (pid := os.fork()):
            try:
                asyncio.run(serve(**json.loads(line)))
            finally:
                os._exit(0)
        started.append(pid)
    # None has been waited for, so each id is still ours.
    for pid in started:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


if __name__ == "__main__":
    fork_on_demand()
