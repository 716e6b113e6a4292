"""Our client and the official zep-cloud SDK talk to the same stand-in, and must send the same requests."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.zep import KEY, Zep

# SDK 4 is in the dev extra. SDK 3 has the same package name, so it gets a folder of its own.
SDK_3 = ("zep-cloud==3.30.0", "python-dateutil==2.9.0.post0", "six==1.17.0")
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def sdk_3_folder(cache):
    folder = cache.mkdir("zep-sdk") / "_".join(SDK_3)
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
            subprocess.run([*pip, "--target", f"{scratch}/sdk", *SDK_3], check=True, timeout=300)
            os.rename(f"{scratch}/sdk", folder)
    return folder


def requests_seen(zep):
    """Each distinct request, less what differs between any two runs or HTTP libraries."""
    headers = ("authorization", "content-type", "idempotency-key")
    shown = (
        [seen.call, seen.query, seen.body, {name: seen.headers[name] for name in headers if name in seen.headers}]
        for seen in zep.seen
    )
    return sorted({UUID.sub("UUID", json.dumps(request, sort_keys=True, ensure_ascii=False)) for request in shown})


@pytest.mark.parametrize(("api", "sdk", "time_field"), [("v2", "3.", "created_at"), ("v4", "4.", "reference_time")])
def test_we_send_what_the_sdk_sends(api, sdk, time_field, tmp_path, cache):
    seeds = [
        {"role": "user", "content": "Zoë is raising 🚀", "name": "Zoë", time_field: "2026-03-01T09:00:00Z"},
        {"role": "assistant", "content": "Noted.", "metadata": {"turn": 1}},
    ]
    # Nothing is inherited: SDK 3 lets ZEP_API_URL override the URL that it is given.
    env = {"HOME": str(tmp_path), **({"PYTHONPATH": str(sdk_3_folder(cache))} if api == "v2" else {})}
    with Zep(api).serving() as theirs:
        command = [sys.executable, Path(__file__).with_name("zep_sdk_session.py"), api, theirs.url, KEY]
        done = subprocess.run([*command, json.dumps(seeds)], env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["sdk"].startswith(sdk)
    assert report["processed"] == [True] * 4

    async def every_call(memory):
        thread = await memory.open("ada", "chat", fresh=False)
        await memory.seed(thread, seeds)
        await memory.settle(thread)
        await memory.close(await memory.open("ada", thread.thread_id, fresh=False))
        await memory.close(thread)

    with Zep(api).serving() as ours:
        ours.omit("GET threads/.*/messages", "processed")
        ours.run(every_call, appear_seconds=0)
        assert ours.left == theirs.left == []
        ours.store.create_user("ada")
        ours.run(every_call, appear_seconds=0)
    assert requests_seen(ours) == requests_seen(theirs)
