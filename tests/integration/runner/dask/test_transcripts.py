"""A case's transcript file reaches a Dask worker."""

import contextlib
import json

from support import dryrig, write
from support.local_cluster import LocalCluster


def test_a_transcript_outside_the_project_is_sent(tmp_path):
    said = {"type": "assistant", "message": {"role": "assistant", "content": "finished"}}
    hook = {"command": "grep -q finished || exit 2", "event": "Stop", "transcript": "../sessions/one.jsonl"}
    case = {"id": "a", "hook": hook, "checks": ["allowed"]}
    write(tmp_path, {"project/a.dryrig.json": case, "sessions/one.jsonl": json.dumps(said), "cluster/.keep": ""})
    with contextlib.closing(LocalCluster(tmp_path / "cluster")) as cluster:
        cluster.start_scheduler()
        cluster.start_worker()
        done = dryrig("run", "--dask", cluster.address, cwd=tmp_path / "project")
    assert done.returncode == 0, done.stdout + done.stderr
