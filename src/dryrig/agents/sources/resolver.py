"""Resolves the source that a user names to a local folder."""

import os
from pathlib import Path, PurePosixPath

from dryrig.core.errors import InvalidInput
from dryrig.core.text import printable, shorten
from dryrig.core.typos import nearest, unknown
from dryrig.files.documents import display_path

_FORMS = "a source is a folder, npm:NAME@VERSION or git+URL@COMMIT"
# The remote source of each folder that has been resolved.
_remote_sources: dict[Path, str] = {}


def is_remote(source: str | os.PathLike[str]) -> bool:
    """Return whether a source is an npm package or a git commit. A `Path` is always a folder."""
    return isinstance(source, str) and source.startswith(("npm:", "git+"))


def resolve_source(source: str | os.PathLike[str]) -> Path:
    """Return the folder of a source. A remote source is fetched once, and read from the cache after that.

    Raises:
        InvalidInput: The source is malformed, is not pinned, or does not exist.
        SetupError: A remote source cannot be fetched.
    """
    if not isinstance(source, str | os.PathLike):
        raise InvalidInput(f"{_FORMS}, not {shorten(repr(source), 60)}")
    text = os.fsdecode(source)
    if any("\udc80" <= character <= "\udcff" for character in text):
        raise InvalidInput(f"the path {shorten(text)!r} is not UTF-8, which the agent CLIs need; rename the folder")
    if not text.strip() or printable(text) != text:
        raise InvalidInput(f"{_FORMS}, not {shorten(text)!r}")
    if not is_remote(source):
        return _local_folder(text)
    # These import tarfile and gzip, which a local source does not need.
    from dryrig.agents.sources import clients, git, npm

    address, _, fragment = text.partition("#")
    subfolder = PurePosixPath(fragment.removeprefix("subdirectory=").strip("/"))
    if ".." in subfolder.parts:
        raise InvalidInput(f"the subfolder {fragment!r} leads out of the source")
    if address.startswith("npm:"):
        root = npm.fetch(address.removeprefix("npm:"))
    else:
        root = git.fetch(address.removeprefix("git+"))
    for part in subfolder.parts:
        if not os.path.isdir(root / part):
            folders = [entry.name for entry in root.iterdir() if entry.is_dir()]
            raise InvalidInput(f"the source has no folder {str(subfolder)!r}: {unknown('folder', part, folders)}")
        root /= part
    _remote_sources[root] = clients.without_credentials(text) if address.startswith("git+") else text
    return root


def source_of(folder: Path) -> str:
    """Return the remote source that `resolve_source` resolved to `folder`, without credentials, or else its path."""
    return _remote_sources.get(folder, str(folder))


def _local_folder(text: str) -> Path:
    # Links are not resolved: the name that the user gave is the name of a plugin without a manifest.
    folder = Path(os.path.abspath(os.path.expanduser(text)))
    if os.path.isdir(folder):
        return folder
    shown = shorten(display_path(folder))
    if os.path.exists(folder):
        raise InvalidInput(f"{shown} is a file; give the folder of the plugin or project")
    if "://" in text or text.startswith(("git@", "github:")):
        raise InvalidInput(f"{_FORMS}; put git+ before a repository's URL, and @COMMIT after it")
    try:
        guess = nearest(folder.name, [entry.name for entry in os.scandir(folder.parent) if entry.is_dir()])
    except OSError:
        guess = None
    advice = f"did you mean {display_path(folder.parent / guess)}?" if guess else _FORMS
    raise InvalidInput(f"the folder {shown} does not exist; {advice}")
