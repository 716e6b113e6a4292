"""The files that a sandboxed command can see, as the steps with which the launcher builds its root."""

from __future__ import annotations

import contextlib
import functools
import marshal
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING

from dryrig.core.batch import once_per_batch
from dryrig.sandbox import bubblewrap
from dryrig.sandbox.bubblewrap import HOME, SHELL, USER
from dryrig.sandbox.egress.packets import RESOLVER
from dryrig.sandbox.launcher_main import DEVICES, WRITABLE_HOST
from dryrig.sandbox.mounts import HIDDEN_FOLDERS, SYSTEM_FOLDERS, Mount, configured_reads, is_system, is_within
from dryrig.sandbox.toolchains import find_toolchains

if TYPE_CHECKING:
    from dryrig.sandbox.launcher_main import Step

_FROM_ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "ssl/certs", "ssl/openssl.cnf"),
    *("localtime", "services", "protocols", "os-release", "pki/tls/certs", "pki/tls/cert.pem", "pki/ca-trust"),
    *("ssl/cert.pem", "ca-certificates/extracted", "crypto-policies"),
)
_GENERATED_ETC = {
    "passwd": f"{USER}:x:1000:1000::{HOME}:{SHELL}\n",
    "group": f"{USER}:x:1000:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    # Unless the egress monitor listens there, a lookup fails immediately.
    "resolv.conf": f"nameserver {RESOLVER}\n",
}
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {
    **{name: f"/proc/self/fd/{number}" for number, name in enumerate(("stdin", "stdout", "stderr"))},
    "fd": "/proc/self/fd",
    "ptmx": "pts/ptmx",
}
_TEMP_FOLDERS = ("/dev/shm", "/tmp")


def plan(mounts: Sequence[Mount], reads: Sequence[str], aliases: Mapping[str, str]) -> tuple[bytes, list[Step]]:
    """Return the steps for the read-only root, which commands can share, and those for what one has to itself.

    `reads` are host paths to show read-only, and `aliases` are host paths that become links to paths inside.
    """
    toolchains = find_toolchains()
    paths, links = (*toolchains.paths, *configured_reads(), *reads), dict(toolchains.links)
    reserved = ("/proc", "/dev", "/etc", *(mount.inner for mount in mounts))
    for host, inner in aliases.items():
        if not is_within(host, reserved):
            taken = {*map(os.path.normpath, (*paths, *toolchains.links)), *reserved, *HIDDEN_FOLDERS, "/tmp", HOME}
            links.update(_links_around(taken, host, inner))
    points = tuple((mount.inner, os.path.isdir(mount.host)) for mount in mounts)
    emptied = tuple(toolchains.registry_files())
    shared, in_temp = _fixed_steps(paths, tuple(links.items()), _hidden_folders(), emptied, points)
    temp = [("tmpfs", folder, f"mode=0755,size={bubblewrap.TEMP_BYTES}") for folder in _TEMP_FOLDERS]
    return shared, [*temp, *in_temp, *map(_mount_step, mounts)]


@once_per_batch
def _hidden_folders() -> tuple[str, ...]:
    return tuple(folder for folder in HIDDEN_FOLDERS if os.path.isdir(folder) and not os.path.islink(folder))


@functools.lru_cache(maxsize=32)
def _fixed_steps(
    paths: tuple[str, ...],
    links: tuple[tuple[str, str], ...],
    hidden: tuple[str, ...],
    emptied: tuple[str, ...],
    points: tuple[tuple[str, bool], ...],
) -> tuple[bytes, list[Step]]:
    """Return the steps that hold no folder of a run: those of the shared root, and those below a temp folder."""
    steps: list[Step] = [("tmpfs", "", "mode=0755"), *_system_steps()]
    steps += [("tmpfs", folder, "mode=0755") for folder in hidden]
    steps += [("point", folder, True) for folder in ("/proc", "/dev/pts", *_TEMP_FOLDERS)]
    steps += _host_path_steps(paths, dict(links), ("/proc", "/dev", "/etc", *(inner for inner, _ in points)))
    steps += [("bind", path, f"{DEVICES}/null") for path in emptied if not is_within(path, HIDDEN_FOLDERS)]
    steps += [("point", inner, is_folder) for inner, is_folder in points]
    steps += [("seal", folder, None) for folder in (*hidden, "")]
    in_temp = [step for step in steps if is_within(os.path.dirname(step[1]), _TEMP_FOLDERS)]
    return marshal.dumps([step for step in steps if step not in in_temp]), in_temp


def _system_steps() -> Iterator[Step]:
    for folder in SYSTEM_FOLDERS:
        yield ("link", folder, os.readlink(folder)) if os.path.islink(folder) else ("show", folder, folder)
    yield from (("show", f"/etc/{name}", f"/etc/{name}") for name in _FROM_ETC)
    yield from (("file", f"/etc/{name}", text) for name, text in _GENERATED_ETC.items())
    yield from (("bind", f"/dev/{name}", f"{DEVICES}/{name}") for name in _DEVICES)
    yield from (("link", f"/dev/{name}", target) for name, target in _DEVICE_LINKS.items())


def _mount_step(mount: Mount) -> Step:
    if mount.changes:
        changes = WRITABLE_HOST + _escaped(str(mount.changes))
        layers = f"lowerdir={_escaped(str(mount.host))},upperdir={changes}/upper,workdir={changes}/work"
        return "overlay", mount.inner, f"{layers},userxattr"
    if mount.writable:
        return "bind", mount.inner, f"{WRITABLE_HOST}{mount.host}"
    return "show", mount.inner, str(mount.host)


def _escaped(layer: str) -> str:
    return re.sub(r"[\\,:]", r"\\\g<0>", layer)


def _host_path_steps(paths: Sequence[str], links: Mapping[str, str], reserved: tuple[str, ...]) -> Iterator[Step]:
    """Yield the mounts and links for host paths. None is below another, where a link could be on the way to it."""
    shown: list[str] = []
    written, links = (*paths, *links), {os.path.normpath(path): target for path, target in links.items()}
    for path in sorted(set(map(os.path.normpath, written)), key=lambda path: path.split("/")):
        if is_system(path) or is_within(path, tuple(shown[-1:])):
            continue
        shown.append(path)
        yield ("link", path, links[path]) if path in links else ("show", path, path)
    # A path with `..` resolves only if the folder that it leaves exists. An empty one will do.
    for step in (step for path in written if ".." in path for step in PurePath(path).parents if step.name == ".."):
        folder = os.path.normpath(step.parent)
        if not is_system(folder) and not is_within(folder, (*shown, *reserved)):
            yield "point", folder, True


def _links_around(taken: set[str], host: str, inner: str) -> Iterator[tuple[str, str]]:
    """Yield one link for the folder or, if something is mounted below it, one for each of its other entries."""
    if not any(is_within(path, (host,)) for path in taken):
        yield host, inner
    elif host not in taken:
        with contextlib.suppress(OSError):
            for name in os.listdir(host):
                yield from _links_around(taken, f"{host}/{name}", f"{inner}/{name}")
