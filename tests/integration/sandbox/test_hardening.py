import errno
import os
import struct

import pytest

from dryrig import RunError
from dryrig.sandbox import bpf, bubblewrap, disk, seccomp
from dryrig.sandbox.process import run_process
from dryrig.sandbox.workspace import Workspace
from support.sandbox import PYTHON, both_ways, shell

# Every argument is invalid, so a call that gets through does nothing but name another error.
CALLS = """
import ctypes, sys
libc = ctypes.CDLL(None, use_errno=True)
bad = ctypes.c_long(-1)
for number in sys.argv[1:]:
    libc.syscall(int(number), bad, bad, bad, bad, bad, bad)
    print(ctypes.get_errno())
libc.socket(40, -1, 0)
print(ctypes.get_errno())
"""
# From the kernel's headers: the calling convention, socket, read, then keyctl, ptrace and process_vm_writev.
NUMBERS = {"x86_64": (0xC000003E, 41, 0, 250, 101, 311), "aarch64": (0xC00000B7, 198, 63, 219, 117, 271)}


@both_ways
def test_no_capability_is_held_or_can_be_gained(sandboxed):
    status = dict(line.split(":\t") for line in shell("grep ^Cap /proc/self/status", sandboxed).stdout.splitlines())
    assert len(status) == 5
    assert all(int(value, 16) == 0 for value in status.values()) == sandboxed


@pytest.mark.sandbox
def test_no_program_can_raise_its_privileges():
    assert shell("grep ^NoNewPrivs /proc/self/status").stdout.split() == ["NoNewPrivs:", "1"]


@pytest.mark.needs("unshare")
@both_ways
def test_no_further_user_namespace_can_be_made(sandboxed):
    assert (shell("unshare --user true", sandboxed).exit_code == 0) == (not sandboxed)


@both_ways
def test_the_kernels_settings_are_mounted_read_only(sandboxed):
    options = shell("grep ' /proc ' /proc/self/mounts | tail -1", sandboxed).stdout.split()[3].split(",")
    assert ("ro" in options) == sandboxed


@both_ways
def test_dangerous_system_calls_are_refused(sandboxed):
    column = list(seccomp.MACHINES).index(os.uname().machine)
    # A distribution may refuse these by itself, which would spoil the control.
    optional = () if sandboxed else ("bpf", "perf_event_open", "userfaultfd", "io_uring_setup")
    numbers = [str(pair[column]) for name, pair in seccomp.DENIED_CALLS.items() if name not in optional]
    errors = shell(f"{PYTHON} calls.py {' '.join(numbers)}", sandboxed, files={"calls.py": CALLS}).stdout.split()
    assert [int(error) == errno.EPERM for error in errors] == [sandboxed] * (len(numbers) + 1)


def allows(program, convention, number, argument=0):
    """Run a filter as the kernel would."""
    data, steps = struct.pack("<IIQQ", number, convention, 0, argument), list(struct.iter_unpack("HBBI", program))
    position = held = 0
    while True:
        code, then, otherwise, value = steps[position]
        position += 1
        if code == bpf.RETURN:
            return value == 0x7FFF0000
        if code == bpf.LOAD_WORD:
            held = struct.unpack_from("<I", data, value)[0]
        else:
            position += then if {bpf.IF_EQUAL: held == value, bpf.IF_AT_LEAST: held >= value}[code] else otherwise


@pytest.mark.parametrize("machine", NUMBERS)
def test_the_filter_of_each_machine(machine):
    program, (convention, socket_call, read, *refused) = seccomp.program(machine), NUMBERS[machine]
    assert allows(program, convention, read)
    assert allows(program, convention, socket_call, 2)
    assert not any(allows(program, convention, number) for number in refused)
    assert not allows(program, convention, socket_call, 40)
    assert not allows(program, convention, socket_call, 2**32 + 40)
    assert not allows(program, convention, 0x40000000 | read)
    assert not allows(program, 0x40000003, read)


@both_ways
def test_temp_space_is_capped(sandboxed, monkeypatch):
    monkeypatch.setattr(bubblewrap, "TEMP_BYTES", 2**20)
    assert ("No space left" in shell("head -c 3000000 /dev/zero > $TMPDIR/big", sandboxed).stderr) == sandboxed


@pytest.mark.sandbox
def test_shared_memory_is_capped_and_nothing_else_is_writable(monkeypatch):
    monkeypatch.setattr(bubblewrap, "TEMP_BYTES", 2**20)
    assert "No space left" in shell("head -c 3000000 /dev/zero > /dev/shm/big").stderr
    writable = shell("for d in / /dev /etc /usr /usr/src /home /proc /tmp; do [ -w $d ] && echo $d; done").stdout
    assert writable == "/tmp\n"


@both_ways
@pytest.mark.parametrize("folder", [".", "$HOME", "$CLAUDE_CONFIG_DIR"])
def test_a_run_that_fills_the_disk_is_stopped(sandboxed, folder, monkeypatch):
    monkeypatch.setattr(disk, "MAX_GROWTH_BYTES", 2**20)
    script = f"for n in $(seq {200 if sandboxed else 3}); do head -c 2000000 /dev/zero > {folder}/$n; sleep 0.05; done"
    if sandboxed:
        with pytest.raises(RunError, match="wrote more than 1 MiB"):
            shell(script)
    else:
        assert shell(script, sandboxed=False).exit_code == 0


@both_ways
@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_output_is_capped(sandboxed, stream):
    with Workspace(sandboxed=sandboxed) as workspace:
        argv = ["sh", "-c", "yes" if stream == "stdout" else "yes >&2"]
        finished = run_process(workspace, argv, env=workspace.environment(), timeout=30, max_output=100_000)
    assert (finished.stopped, finished.exit_code, len(getattr(finished, stream))) == ("output", None, 100_000)


@both_ways
def test_a_timeout_is_an_error_that_keeps_the_trace(sandboxed):
    with pytest.raises(RunError, match=r"limit of 1\.5 s") as caught:
        shell("echo started; trap '' TERM; sleep 60", sandboxed, timeout=1.5)
    assert caught.value.trace.stdout == "started\n"


@both_ways
@pytest.mark.parametrize(
    ("script", "status"), [("exit 7", 7), ("kill -9 $$", 137), ("trap '' TERM; kill 0; exit 3", 3)]
)
def test_the_status_is_the_commands_own(sandboxed, script, status):
    assert shell(script, sandboxed).exit_code == status
