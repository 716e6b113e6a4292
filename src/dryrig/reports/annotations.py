"""Text for the log of a GitHub Actions job, where some lines are commands to the runner."""

from __future__ import annotations

import os
import re
from pathlib import Path

from dryrig.core.errors import Place
from dryrig.core.text import printable


def annotation(level: str, text: str, title: str = "dryrig", place: Place | None = None) -> str:
    """Return the workflow command for an `error`, `warning` or `notice`."""
    properties = {"file": place.file, "line": str(place.line or 1)} if place else {}
    listed = ",".join(
        f"{name}={_escape(value).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in {**properties, "title": title}.items()
    )
    return f"::{level} {listed}::{_escape(text)}"


def log_text(text: str) -> str:
    """Return `text` without anything that a runner takes for a command: `::` that starts a line, and `##[`."""
    return re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1: ", printable(text)).replace("##[", "## [")


def repository_path(root: Path, file: str) -> str:
    """Return a file's path from the repository's root, as GitHub needs it. A `root` elsewhere is its own root."""
    base = os.environ.get("GITHUB_WORKSPACE") or os.getcwd()
    path = Path(os.path.normpath(root / file))
    return str(path.relative_to(base)) if path.is_relative_to(base) else file


def _escape(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")
