"""Finding and starting bubblewrap, and the user and the programs that a sandboxed command finds."""

import os
import shutil
import sys

from dryrig.core.batch import once_per_batch
from dryrig.core.errors import SetupError
from dryrig.sandbox import seccomp
from dryrig.sandbox.mounts import configured_reads, is_system, is_within
from dryrig.sandbox.toolchains import find_toolchains

USER = "sandbox"
# The host's toolchains keep their paths in the sandbox, and none may be mounted below the home, which is writable.
HOME = "/home/sandbox-home" if os.path.lexists("/home/sandbox") else "/home/sandbox"

TEMP_BYTES = 2**30

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
SHELL = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
REMEDY = (
    "On Ubuntu 24.04, add an AppArmor profile for bwrap or run "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. In Docker, use `--security-opt seccomp=unconfined "
    "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
)
_OPT_OUT = (
    "To run this code without the sandbox, pass sandbox=False, or --no-sandbox if the test does not require "
    "the sandbox. If the code is this project's own, "
    'list its folder in dryrig.toml: [sandbox] trusted = ["."]'
)


class SandboxUnavailable(SetupError):
    """Raised when a run must be sandboxed and cannot be. `cause` is the message without the ways to opt out."""

    cause = ""


def _unavailable(cause: str) -> SandboxUnavailable:
    error = SandboxUnavailable(f"{cause} {_OPT_OUT}")
    error.cause = cause
    return error


def find_bubblewrap() -> str:
    """Return the path of `bwrap`, or raise SetupError with the fix."""
    if sys.platform != "linux":
        raise _unavailable("this run must be sandboxed, which needs Linux: use a Linux VM or container.")
    if (machine := os.uname().machine) not in seccomp.MACHINES:
        raise _unavailable(f"this run must be sandboxed, which needs an x86-64 or arm64 machine, not {machine}.")
    found = shutil.which("bwrap")
    if not found:
        raise _unavailable(
            "this run must be sandboxed, but bubblewrap (bwrap) is not on PATH. "
            "Install it with `apt-get install bubblewrap` or `dnf install bubblewrap`."
        )
    return os.path.abspath(found)


def setup_error(detail: str) -> SetupError:
    """Return the error for a bubblewrap that is installed but cannot build the sandbox."""
    return _unavailable(
        f"this run must be sandboxed, but bubblewrap does not work here: {detail.strip() or 'it gave no reason'}\n"
        f"It needs version 0.8 or newer and unprivileged user namespaces. {REMEDY}"
    )


@once_per_batch
def search_path() -> str:
    """Return PATH for the sandbox: the caller's folders that are visible inside, then the system's."""
    reads, folders = tuple(configured_reads()), find_toolchains().folders
    read_parents = set(map(os.path.dirname, reads))
    own = [
        folder
        for folder in map(os.path.normpath, os.environ.get("PATH", "").split(os.pathsep))
        if is_system(folder) or is_within(folder, reads) or folder in folders or folder in read_parents
    ]
    return os.pathsep.join(dict.fromkeys([*own, *_SYSTEM_PATH]))


def shows(path: str) -> bool:
    """Return whether this real host path is readable inside the sandbox."""
    return is_system(path) or is_within(path, (*find_toolchains().paths, *configured_reads()))


def arguments() -> list[str]:
    """Return the command line, up to the command itself, that gives the launcher its namespaces and its mounts."""
    from dryrig.sandbox.launcher_main import DEVICES, ROOT, STAGE, WRITABLE_HOST  # An unsandboxed run needs no ctypes.

    args = [find_bubblewrap(), "--unshare-user", "--unshare-uts", "--unshare-cgroup-try", "--cap-add", "ALL"]
    args += ["--uid", "1000", "--gid", "1000", "--hostname", "sandbox", "--ro-bind", "/", "/", "--tmpfs", STAGE]
    return [*args, "--bind", "/", WRITABLE_HOST, "--dev-bind", "/dev", DEVICES, "--dir", ROOT, "--"]
