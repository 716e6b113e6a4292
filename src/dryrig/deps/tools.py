"""Fetches uv, bun and tsx from their makers' packages. No code under test takes part, so all entries share them."""

from __future__ import annotations

import os
import platform
import re
import shutil
import zipfile
from pathlib import Path

from dryrig.agents.dependencies.downloads import python_package
from dryrig.agents.dependencies.entries import Record, tool_folder
from dryrig.core.errors import SetupError
from dryrig.deps.staging import locked_work_folder, new_entry
from dryrig.deps.steps import OUTPUT, Installer
from dryrig.deps.upstream import FetchingMirror, Registries

_NPM_INSTALL = f"""cd {OUTPUT} && npm install --prefix . "$1" && ln -s node_modules/.bin bin && "bin/$1" --version"""


def fetch_tool(name: str, registries: Registries) -> None:
    """Put a program into its `tool_folder`, unless it is there. Raises SetupError if that fails."""
    folder = tool_folder(name)
    with locked_work_folder(folder.with_name(f".{name}")) as work:
        if folder.is_dir():
            return
        entry = new_entry(folder, work, Record())
        mirror, output = FetchingMirror(entry.downloads, registries), entry.installs / name
        try:
            if name == "uv":
                _unpack_uv(mirror, output)
            else:
                installer = Installer(entry, mirror)
                with installer.workspace(output=output) as workspace:
                    installer.run(workspace, _NPM_INSTALL, name)
        except SetupError as error:
            raise SetupError(next(iter(mirror.problems.values()), str(error))) from None
        finally:
            mirror.finish()
        output.rename(folder)


def _unpack_uv(mirror: FetchingMirror, output: Path) -> None:
    """Take the programs out of the newest wheel for this machine, which needs no pip."""
    package = python_package("uv")
    files = (mirror.page(package) or {}).get("files", {})
    libc = "manylinux" if platform.libc_ver()[0] == "glibc" else "musllinux"
    pattern = re.compile(rf"uv-(\d+(?:\.\d+)*)-py3-none-(?:any|.*{libc}\w*_{os.uname().machine}\b.*)\.whl")
    wheels = [found for name, entry in files.items() if (found := pattern.fullmatch(name)) and not entry.get("yanked")]
    newest = max(wheels, key=lambda found: tuple(map(int, found[1].split("."))), default=None)
    if not newest or not (path := mirror.file(package, newest[0])):
        raise SetupError("your index has no wheel of it for this machine")
    (output / "bin").mkdir(parents=True)
    try:
        with zipfile.ZipFile(path) as wheel:
            for name in ("uv", "uvx"):
                with (
                    wheel.open(f"uv-{newest[1]}.data/scripts/{name}") as source,
                    open(output / "bin" / name, "wb") as to,
                ):
                    shutil.copyfileobj(source, to)
                (output / "bin" / name).chmod(0o755)
    except (zipfile.BadZipFile, KeyError):
        raise SetupError(f"{newest[0]} does not hold the program") from None
