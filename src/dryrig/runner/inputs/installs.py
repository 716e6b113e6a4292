"""The hashes of what `install: true` installs. Adding a file to git changes them, though no file has changed."""

from __future__ import annotations

import os
from pathlib import Path

from dryrig.agents.registry import profile_for
from dryrig.runner.inputs.files import FileHasher, FolderHashes, json_safe_name
from dryrig.runs.hashes import digest


def hash_installed(hasher: FileHasher, folder: Path, cli: str) -> FolderHashes:
    """Hash the tracked files of a plugin, with its marketplace and the modes that git records."""
    from dryrig.agents.install.listing import installed_inputs  # Most cases install nothing.

    found = installed_inputs(folder, profile_for(cli))
    if found is None:
        return FolderHashes(folder, {})
    repository, files = found
    hashes, real = {}, folder.resolve()
    for name, file in files.items():
        relative = os.path.relpath(repository.top / name, real)
        # Packages that git tracks are installed too, though the hash of a folder leaves them out.
        if hasher.is_watched(relative) or "node_modules" in name.split("/"):
            if file.stored is not None:
                content: str | None = digest(file.stored)
            else:
                content = json_safe_name(file.link) if file.link else hasher.hash(repository.top / name)
            if content:
                hashes[json_safe_name(relative)] = content.removesuffix("+x") + ("+x" if file.executable else "")
                hashes[json_safe_name(relative)] += f" {file.conversion}" if file.conversion else ""
    return FolderHashes(folder, hashes)
