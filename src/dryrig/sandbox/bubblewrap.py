"""What a confined command can see: the arguments that we give to bubblewrap."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence

from dryrig.core.errors import SetupError
from dryrig.sandbox import seccomp
from dryrig.sandbox.egress.packets import RESOLVER
from dryrig.sandbox.mounts import HIDDEN_FOLDERS, SYSTEM_FOLDERS, Mount, configured_reads, is_system, is_within
from dryrig.sandbox.toolchains import find_toolchains

USER = "sandbox"
HOME = "/home/sandbox"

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
    # Unless we answer there, a lookup is refused at once.
    "resolv.conf": f"nameserver {RESOLVER}\n",
}
REMEDY = (
    "On Ubuntu 24.04, add an AppArmor profile for bwrap or run "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. In Docker, use `--security-opt seccomp=unconfined "
    "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
)
OPT_OUT = (
    "To run this code unconfined, pass sandbox=False. Unless the test itself asks for the sandbox, "
    "--no-sandbox does too; or if it is this project's own, "
    'list its folder in dryrig.toml: [sandbox] trusted = ["."]'
)


def find_bubblewrap() -> str:
    if sys.platform != "linux":
        raise SetupError(f"this run must be confined, which needs Linux: use a Linux VM or container. {OPT_OUT}")
    if (machine := os.uname().machine) not in seccomp.MACHINES:
        raise SetupError(f"this run must be confined, which needs an x86-64 or arm64 machine, not {machine}. {OPT_OUT}")
    found = shutil.which("bwrap")
    if not found:
        raise SetupError(
            "this run must be confined, but bubblewrap (bwrap) is not on PATH. "
            f"Install it with `apt-get install bubblewrap` or `dnf install bubblewrap`. {OPT_OUT}"
        )
    return os.path.abspath(found)


def refusal(detail: str) -> SetupError:
    """The error for a bubblewrap that is installed but cannot build the sandbox."""
    return SetupError(
        f"this run must be confined, but bubblewrap does not work here: {detail.strip() or 'it gave no reason'}\n"
        f"It needs version 0.8 or newer and unprivileged user namespaces. {REMEDY} {OPT_OUT}"
    )


def search_path() -> str:
    """The folders of the caller's PATH in which something is found inside, then the system's."""
    reads, folders = tuple(configured_reads()), find_toolchains().folders
    holding_reads = set(map(os.path.dirname, reads))
    own = [
        folder
        for folder in map(os.path.normpath, os.environ.get("PATH", "").split(os.pathsep))
        if is_system(folder) or is_within(folder, reads) or folder in folders or folder in holding_reads
    ]
    return os.pathsep.join(dict.fromkeys([*own, *_SYSTEM_PATH]))


def shows(path: str) -> bool:
    """Whether this real path of the host can be read inside."""
    return is_system(path) or is_within(path, (*find_toolchains().paths, *configured_reads()))


def data() -> list[bytes]:
    """What bubblewrap reads from the descriptors that follow the one for its information."""
    return [seccomp.program(os.uname().machine), *(text.encode() for text in _GENERATED_ETC.values())]


def arguments(
    mounts: Sequence[Mount], reads: Sequence[str], aliases: Mapping[str, str], cwd: str, info_descriptor: int
) -> list[str]:
    """Bubblewrap's command line, up to the command.

    `reads` are further paths to show where they are on the host, and `aliases` host paths to link to inner ones.
    """
    args = [find_bubblewrap(), "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
    args += ["--uid", "1000", "--gid", "1000", "--hostname", "sandbox", "--die-with-parent", "--new-session"]
    args += ["--info-fd", str(info_descriptor), "--seccomp", str(info_descriptor + 1)]
    for folder in SYSTEM_FOLDERS:
        args += (
            ["--symlink", os.readlink(folder), folder] if os.path.islink(folder) else ["--ro-bind-try", folder, folder]
        )
    hidden = [folder for folder in HIDDEN_FOLDERS if os.path.isdir(folder) and not os.path.islink(folder)]
    for folder in hidden:
        args += ["--tmpfs", folder]
    for name in _FROM_ETC:
        args += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    # Plain files of the root, which is made read-only below: each mount would cost a reading of the mount table.
    for descriptor, name in enumerate(_GENERATED_ETC, start=info_descriptor + 2):
        args += ["--perms", "0644", "--file", str(descriptor), f"/etc/{name}"]
    args += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    for folder in ("/dev/shm", "/tmp", HOME):
        args += ["--size", str(TEMP_BYTES), "--tmpfs", folder]
    args += _in_their_places(reads, aliases, ("/proc", "/dev", "/etc", *(mount.inner for mount in mounts)))
    for mount in mounts:
        if mount.changes:
            layers = (str(mount.changes / name) for name in ("upper", "work"))
            args += ["--overlay-src", str(mount.host), "--overlay", *layers, mount.inner]
        else:
            args += ["--bind" if mount.writable else "--ro-bind", str(mount.host), mount.inner]
    for folder in (*hidden, "/dev", "/"):
        args += ["--remount-ro", folder]
    return [*args, "--chdir", cwd, "--"]


def _in_their_places(reads: Sequence[str], aliases: Mapping[str, str], ours: tuple[str, ...]) -> Iterator[str]:
    """Nothing is mounted beneath another mount, where a link could lead an old bubblewrap out."""
    toolchains = find_toolchains()
    links = dict(toolchains.links)
    paths = {*toolchains.paths, *links, *configured_reads(), *reads}
    taken = {*paths, *ours, *HIDDEN_FOLDERS, "/tmp", HOME}
    for host, inner in aliases.items():
        if not is_within(host, ours):
            links.update(_links_around(taken, host, inner))
    shown: list[str] = []
    for path in sorted({*paths, *links}, key=lambda path: path.split("/")):
        if is_system(path) or is_within(path, tuple(shown[-1:])):
            continue
        shown.append(path)
        yield from ("--symlink", links[path], path) if path in links else ("--ro-bind-try", path, path)


def _links_around(taken: set[str], host: str, inner: str) -> Iterator[tuple[str, str]]:
    """One link for the folder, or where something else is shown beneath it, one for each of its other entries."""
    if not any(is_within(path, (host,)) for path in taken):
        yield host, inner
    elif host not in taken:
        with contextlib.suppress(OSError):
            for name in os.listdir(host):
                yield from _links_around(taken, f"{host}/{name}", f"{inner}/{name}")
