"""The bubblewrap command line, which decides what a sandboxed command can see."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from dryrig.core.errors import SetupError
from dryrig.sandbox import seccomp
from dryrig.sandbox.egress.packets import RESOLVER
from dryrig.sandbox.mounts import HIDDEN_FOLDERS, SYSTEM_FOLDERS, Mount, configured_reads, is_system, is_within
from dryrig.sandbox.toolchains import find_toolchains

USER = "sandbox"
# The host's toolchains keep their paths in the sandbox, and none may be mounted below the home, which is writable.
HOME = "/home/sandbox-home" if os.path.lexists("/home/sandbox") else "/home/sandbox"

TEMP_BYTES = 2**30

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_FROM_ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "ssl/certs", "ssl/openssl.cnf"),
    *("localtime", "services", "protocols", "os-release", "pki/tls/certs", "pki/tls/cert.pem", "pki/ca-trust"),
    *("ssl/cert.pem", "ca-certificates/extracted", "crypto-policies"),
)
SHELL = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
_GENERATED_ETC = {
    "passwd": f"{USER}:x:1000:1000::{HOME}:{SHELL}\n",
    "group": f"{USER}:x:1000:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    # Unless the egress monitor listens there, a lookup fails immediately.
    "resolv.conf": f"nameserver {RESOLVER}\n",
}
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


def descriptor_contents() -> list[bytes]:
    """Return what bubblewrap reads from the descriptors after the info descriptor: the filter, then /etc files."""
    return [seccomp.program(os.uname().machine), *(text.encode() for text in _GENERATED_ETC.values())]


def arguments(
    mounts: Sequence[Mount], reads: Sequence[str], aliases: Mapping[str, str], cwd: str, info_descriptor: int
) -> list[str]:
    """Return bubblewrap's command line, up to the command itself.

    `reads` are host paths to show read-only, and `aliases` are host paths that become links to paths inside.
    Bubblewrap writes the child's pid to `info_descriptor`, and reads `descriptor_contents` from those after it.
    """
    args = [find_bubblewrap(), "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
    args += ["--uid", "1000", "--gid", "1000", "--hostname", "sandbox", "--die-with-parent", "--new-session"]
    args += ["--info-fd", str(info_descriptor), "--seccomp", str(info_descriptor + 1)]
    for folder in SYSTEM_FOLDERS:
        if os.path.islink(folder):
            args += ["--symlink", os.readlink(folder), folder]
        else:
            args += ["--ro-bind-try", folder, folder]
    hidden = [folder for folder in HIDDEN_FOLDERS if os.path.isdir(folder) and not os.path.islink(folder)]
    for folder in hidden:
        args += ["--tmpfs", folder]
    for name in _FROM_ETC:
        args += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    # These are plain files, not mounts, because each mount makes bubblewrap reread the mount table.
    for descriptor, name in enumerate(_GENERATED_ETC, start=info_descriptor + 2):
        args += ["--perms", "0644", "--file", str(descriptor), f"/etc/{name}"]
    args += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    for folder in ("/dev/shm", "/tmp"):
        args += ["--size", str(TEMP_BYTES), "--tmpfs", folder]
    args += _host_path_arguments(reads, aliases, ("/proc", "/dev", "/etc", *(mount.inner for mount in mounts)))
    for mount in mounts:
        if mount.changes:
            layers = (str(mount.changes / name) for name in ("upper", "work"))
            args += ["--overlay-src", str(mount.host), "--overlay", *layers, mount.inner]
        else:
            args += ["--bind" if mount.writable else "--ro-bind", str(mount.host), mount.inner]
    for folder in (*hidden, "/dev", "/"):
        args += ["--remount-ro", folder]
    return [*args, "--chdir", cwd, "--"]


def _host_path_arguments(reads: Sequence[str], aliases: Mapping[str, str], reserved: tuple[str, ...]) -> Iterator[str]:
    """Yield the mounts and links for host paths.

    No folder is mounted below another mount, because a symlink there could lead an old bubblewrap out of the sandbox.
    """
    toolchains = find_toolchains()
    links = dict(toolchains.links)
    paths = {*toolchains.paths, *links, *configured_reads(), *map(os.path.normpath, reads)}
    taken = {*paths, *reserved, *HIDDEN_FOLDERS, "/tmp", HOME}
    for host, inner in aliases.items():
        if not is_within(host, reserved):
            links.update(_links_around(taken, host, inner))
    shown: list[str] = []
    for path in sorted({*paths, *links}, key=lambda path: path.split("/")):
        if is_system(path) or is_within(path, tuple(shown[-1:])):
            continue
        shown.append(path)
        if path in links:
            yield from ("--symlink", links[path], path)
        else:
            yield from ("--ro-bind-try", path, path)
    # A path with `..` resolves only if the folder that it leaves exists. An empty one will do.
    for step in (step for path in reads if ".." in path for step in PurePath(path).parents if step.name == ".."):
        folder = os.path.normpath(step.parent)
        if not is_system(folder) and not is_within(folder, (*shown, *reserved)):
            yield from ("--dir", folder)
    for path in toolchains.registry_files():
        if not is_within(path, HIDDEN_FOLDERS):
            yield from ("--dev-bind", os.devnull, path)


def _links_around(taken: set[str], host: str, inner: str) -> Iterator[tuple[str, str]]:
    """Yield one link for the folder or, if something is mounted below it, one for each of its other entries."""
    if not any(is_within(path, (host,)) for path in taken):
        yield host, inner
    elif host not in taken:
        with contextlib.suppress(OSError):
            for name in os.listdir(host):
                yield from _links_around(taken, f"{host}/{name}", f"{inner}/{name}")
