"""Where the CLI looks for skills, commands and agents, and how it names them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dryrig.agents.clis.claude.loader import components
from dryrig.agents.clis.claude.loader.components import Kind, Part, first_of_each_name, make_callable, read_markdown
from dryrig.agents.clis.claude.loader.folder import Folder
from dryrig.agents.clis.claude.loader.front_matter import parse_markdown
from dryrig.agents.clis.claude.loader.manifest import Manifest
from dryrig.agents.loader.folder import listed
from dryrig.core.text import count
from dryrig.files.documents import Document

SKILL_FILE = "SKILL.md"


def plugin_parts(manifest: Manifest) -> list[Part]:
    """`skills` in the manifest adds to the default folder; `commands` and `agents` replace theirs."""
    folder = manifest.folder
    callables = first_of_each_name(folder, [*_plugin_commands(manifest), *_plugin_skills(manifest)])
    agents = first_of_each_name(folder, list(_plugin_agents(manifest))[::-1])[::-1]
    for key in ("commands", "agents"):
        if key in manifest.data:
            default = folder.markdown_files(folder.root / key, follow_links=True, any_case=True)
            if left_out := [folder.relative(path) for path in default if path not in folder.seen]:
                message = f"`{key}` replaces the folder {key}/, so these do not load: {listed(left_out)}"
                folder.warn("not-listed", "warning", message, manifest.document.place((key,)))
    return callables + agents


def project_parts(folder: Folder) -> list[Part]:
    home = folder.root / ".claude"
    skills = [(path.name, path / SKILL_FILE) for path in folder.entries(home / "skills")]
    found: list[tuple[Kind, str, Path]] = [("skill", name, path) for name, path in skills if os.path.lexists(path)]
    files = list(folder.markdown_files(home / "commands", follow_links=True, any_case=False))
    found += _named_commands(folder, home / "commands", files, hides_subfolders=False)
    callables, read = [], set()
    for kind, name, path in found:
        # A file that links lead to twice loads once.
        if os.path.realpath(path) not in read and (markdown := read_markdown(folder, path)):
            callables.append(make_callable(folder, kind, name, path, markdown, "project"))
        read.add(os.path.realpath(path))
        folder.seen.add(path)
    agents = [
        agent
        for path in folder.markdown_files(home / "agents", follow_links=True, any_case=False)
        if (markdown := read_markdown(folder, path))
        and (agent := components.make_project_agent(folder, path, markdown))
    ]
    return first_of_each_name(folder, callables) + first_of_each_name(folder, agents[::-1])[::-1]


def _plugin_skills(manifest: Manifest) -> Iterator[Part]:
    folder, default = manifest.folder, manifest.folder.root / "skills"
    places = [default]
    if "skills" not in manifest.data and not os.path.exists(default) and os.path.lexists(folder.root / SKILL_FILE):
        places = [folder.root]
    for at, path in manifest.paths("skills"):
        if os.path.isdir(path):
            places.append(path)
        else:
            message = f"no skill loads from {folder.relative(path)}: `skills` takes folders, not files"
            folder.warn("missing-path", "error", message, manifest.document.place(at))
    read = set()
    for place in places:
        is_skill = os.path.lexists(place / SKILL_FILE)
        for path in [place / SKILL_FILE] if is_skill else [entry / SKILL_FILE for entry in folder.entries(place)]:
            if not os.path.lexists(path):
                continue
            if os.path.realpath(path) not in read and (markdown := read_markdown(folder, path)):
                # The name in the front matter counts only for a skill that is not found inside a folder of skills.
                written = components.written_name(markdown).removeprefix(f"{manifest.name}:") if is_skill else ""
                name = re.sub(r"[^A-Za-z0-9_-]", "-", written or path.parent.name)
                yield make_callable(folder, "skill", f"{manifest.name}:{name}", path, markdown, "plugin")
            read.add(os.path.realpath(path))
            folder.seen.add(path)


def _plugin_commands(manifest: Manifest) -> Iterator[Part]:
    folder, declared = manifest.folder, manifest.data.get("commands")
    if declared is None:
        yield from _commands_at(manifest, folder.root / "commands")
    elif not isinstance(declared, dict):
        for _, path in manifest.paths("commands"):
            yield from _commands_at(manifest, path)
    else:
        for name, entry in declared.items():
            path = Path(os.path.abspath(manifest.document.file))
            if "source" in entry:
                source = manifest.locate(entry["source"], ("commands", name, "source"))
                if source and os.path.isdir(source):
                    yield from _commands_at(manifest, source)
                    continue
                path, markdown = source or path, source and read_markdown(folder, source)
            else:
                markdown = parse_markdown(entry["content"], manifest.document.file)
            if markdown:
                header = markdown.header
                fields = header.data | ({"description": entry["description"]} if entry.get("description") else {})
                markdown = replace(markdown, header=Document(header.file, fields, header.find_lines))
                yield make_callable(folder, "command", f"{manifest.name}:{name}", path, markdown, "plugin")


def _commands_at(manifest: Manifest, place: Path) -> Iterator[Part]:
    folder = manifest.folder
    found: list[tuple[Kind, str, Path]] = []
    if os.path.isdir(place):
        files = list(folder.markdown_files(place, follow_links=False, any_case=True))
        found = _named_commands(folder, place, files, hides_subfolders=True)
    elif place.name.endswith(".md"):
        found = [("command", place.name.removesuffix(".md"), place)]
    elif os.path.exists(place) and "commands" in manifest.data:
        folder.warn("misplaced", "error", "is listed in `commands`, but only .md files load", place)
    for kind, name, path in found:
        if path not in folder.seen and (markdown := read_markdown(folder, path)):
            yield make_callable(folder, kind, f"{manifest.name}:{name}", path, markdown, "plugin")


def _named_commands(
    folder: Folder, top: Path, files: list[Path], *, hides_subfolders: bool
) -> list[tuple[Kind, str, Path]]:
    """Folders become parts of the name. A folder with a SKILL.md is one skill, and its other files are not commands."""
    skills = {path.parent: path for path in files if path.name.lower() == SKILL_FILE.lower()}
    found: list[tuple[Kind, str, Path]] = []
    hidden = []
    for path in files:
        steps = path.parent.relative_to(top).parts
        above = path.parents[: len(steps) + 1] if hides_subfolders else [path.parent]
        skill = next((skills[parent] for parent in reversed(above) if parent in skills), None)
        if skill is None:
            found.append(("command", ":".join([*steps, path.name.removesuffix(".md")]), path))
        elif skill == path:
            found.append(("skill", ":".join(steps) or top.name, path))
        elif skill.parent == top and top.name == "commands":
            hidden.append(path)
    if hidden:
        folder.seen.update(hidden)
        message = (
            f"its name turns the whole folder into one skill, which hides {count(len(hidden), 'command')} "
            f"({listed([path.name for path in hidden])}); rename it"
        )
        folder.warn("shadowed", "error", message, skills[top])
    return found


def _plugin_agents(manifest: Manifest) -> Iterator[Part]:
    folder, default = manifest.folder, manifest.folder.root / "agents"
    if "agents" in manifest.data:
        found = [(manifest.name, path) for _, path in manifest.paths("agents")]
    else:
        files = folder.markdown_files(default, follow_links=False, any_case=True)
        found = [(":".join([manifest.name, *path.parent.relative_to(default).parts]), path) for path in files]
    for prefix, path in found:
        if markdown := read_markdown(folder, path):
            yield components.make_plugin_agent(folder, prefix, path, markdown)
