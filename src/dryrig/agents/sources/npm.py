"""Fetches one version of an npm package with the user's npm. dryrig unpacks it, so that no script runs."""

import gzip
import os
import re
import tarfile
import zlib
from pathlib import Path

from dryrig.agents.sources import cache
from dryrig.agents.sources.clients import ClientFailed, run_client
from dryrig.agents.sources.unpacker import Unpacker
from dryrig.config import is_distrusted
from dryrig.core.errors import InvalidInput, SetupError
from dryrig.core.text import shorten

_ADDRESS = re.compile(r"((?:@[A-Za-z0-9][\w.-]*/)?[A-Za-z0-9][\w.-]*)(?:@(.*))?", re.ASCII)
_VERSION = re.compile(r"\d+\.\d+\.\d+(?:-[0-9A-Za-z.-]+)?(?:\+[0-9A-Za-z.-]+)?", re.ASCII)


class _LimitedGzipFile(gzip.GzipFile):
    """A gzip file that limits each read, since tarfile reads an extended header at once, whatever its size."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= 4 * 2**20:
            raise tarfile.ReadError("a header is too large")
        return super().read(size)


def fetch(address: str) -> Path:
    """Return the cached folder for `NAME@VERSION`, fetching it if necessary."""
    package, version = _parse(address)
    name = package.rpartition("/")[2]
    versions = cache.versions_folder("npm", package, name)

    def fill(folder: Path, scratch: Path) -> str:
        unpack(_download(f"{package}@{version}", scratch), Unpacker(folder, f"npm:{package}@{version}"))
        return version

    return cache.get_or_create(versions, name, lambda: cache.verified_folder(versions / version, name), fill)


def _parse(address: str) -> tuple[str, str]:
    found = _ADDRESS.fullmatch(address)
    # npm would take a name or version that ends like an archive for a local file.
    if not found or len(address) > 250 or re.search(r"\.(tgz|tar|tar.gz)(@|$)", address, re.IGNORECASE):
        raise InvalidInput(f"{shorten(address)!r} is not a package; write npm:NAME@VERSION or npm:@SCOPE/NAME@VERSION")
    package, version = found[1], found[2] or ""
    if not _VERSION.fullmatch(version):
        problem = f"{version!r} is not an exact version" if version else "it names no version"
        raise InvalidInput(
            f"npm:{package} is not pinned: {problem}. A range or tag can move, so write a version such as "
            f"npm:{package}@1.2.3; `npm view {package} versions` lists them"
        )
    return package, version


def _download(spec: str, scratch: Path) -> Path:
    """Return the downloaded archive, whose hash npm has verified. The current folder's .npmrc applies."""
    options = ["--ignore-scripts", "--no-workspaces", "--no-dry-run", "--no-update-notifier", "--loglevel=error"]
    # The current project may require another package manager or Node version, through devEngines or Corepack. That
    # does not matter here, and --force skips no check of the archive.
    options.append("--force")
    # By default npm keeps trying for over a minute when the machine is offline.
    env = {"npm_config_fetch_retries": "1", "npm_config_fetch_retry_mintimeout": "1000", **os.environ}
    env["COREPACK_ENABLE_STRICT"] = "0"
    # The .npmrc and version files of audited code must not choose the registry or the program.
    folder = Path("/") if is_distrusted(".") else Path()
    try:
        run_client(["npm", "pack", *options, f"--pack-destination={scratch}", "--", spec], folder, env)
    except ClientFailed as error:
        raise SetupError(f"cannot fetch npm:{spec}, and it is not in the cache: {error}") from None
    archives = list(scratch.glob("*.tgz"))
    if len(archives) != 1:
        raise SetupError(f"`npm pack {spec}` left no archive; npm 7.18 or newer is needed")
    return archives[0]


def unpack(archive: Path, unpacker: Unpacker) -> None:
    """Unpack a package's archive without its top folder, as npm does."""
    try:
        with _LimitedGzipFile(archive) as stream, tarfile.open(fileobj=stream, mode="r:") as members:
            for member in members:
                unpacker.check_path(member.name)
                name = member.name.removeprefix("./").partition("/")[2]
                if member.isdir() or not name:
                    unpacker.admit(name, member.size)
                elif member.issym():
                    unpacker.add_link(name, member.linkname)
                elif member.islnk():
                    unpacker.check_path(member.linkname)
                    target = member.linkname.removeprefix("./").partition("/")[2]
                    unpacker.add_link(name, os.path.relpath(f"/{target}", os.path.dirname(f"/{name}")))
                elif member.isfile() and (content := members.extractfile(member)):
                    unpacker.add_file(name, content, member.size, executable=bool(member.mode & 0o111))
                else:
                    raise unpacker.error(f"{shorten(name)!r} is a device or a pipe")
    except InvalidInput:
        raise
    except (tarfile.TarError, EOFError, RecursionError, ValueError, zlib.error, gzip.BadGzipFile) as error:
        raise unpacker.error(f"its archive is damaged ({shorten(str(error), 100)})") from None
    unpacker.finish()
