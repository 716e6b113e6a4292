"""How Claude Code finds a plugin's mod: the code that `modules` names in a file of hooks."""

import os
import re
from pathlib import Path

from dryrig.agents.clis.claude.hooks.mod_events import events_in, hook_events_of
from dryrig.agents.loader.common_format import HOOKS_FILE
from dryrig.agents.loader.fields import LoadError, check_fields, located_in
from dryrig.agents.loader.layout import Loader
from dryrig.agents.plugin import Mod
from dryrig.core.errors import InvalidInput
from dryrig.core.text import shorten
from dryrig.files.documents import Document
from dryrig.rules import plugins

# Claude Code loads no larger file of a mod.
_MAX_FILE_BYTES = 2**20
_RELATIVE_IMPORT = re.compile(r"""\b(?:from|import)\s*["'](\.\.?/[^"'\n\0]*)["']""")
_ENDINGS = ("", ".ts", ".tsx", ".js", ".jsx", ".mjs", ".mts", "/index.ts", "/index.tsx", "/index.js")


def read_mod(loader: Loader, document: Document, hooks_file: Path, name: str) -> None:
    """Add the mod in a hooks file of the plugin `name`. Raises InvalidInput if Claude Code drops the whole file."""
    with located_in(document):
        check_fields(document.data, {"modules": list[str]})
        names = document.data.get("modules", [])
        if len(names) > 1:
            raise LoadError("a plugin has only one module", path=("modules", 1), fix="import the others from the first")
    if not names:
        return
    path, place = Path(os.path.normpath(hooks_file.parent / names[0])), document.place(("modules", 0))
    if not (loader.contains(path) and os.path.isfile(path)):
        message = f"the mod does not load: {shorten(names[0], 80)!r} is not a file in the plugin"
        loader.report(plugins.MOD_MISSING, message, place, unloads="mod")
        return
    events = events_in("\n".join(mod_sources(loader, path).values()))
    loader.plugin.mods.append(Mod(name=name, path=path, events=events, hook_events=hook_events_of(events), place=place))


def read_project_mods(loader: Loader) -> None:
    """Add the mods of the plugins in `.claude/skills`, which load with the project."""
    for folder in loader.entries(loader.root / ".claude/skills"):
        if os.path.isfile(hooks_file := folder / HOOKS_FILE) and (name := loader.layout.plugin_name(folder)):
            try:
                read_mod(loader, loader.read_object(hooks_file, loader.layout.hooks_decoding), hooks_file, name)
            except InvalidInput as error:
                loader.report_error(plugins.HOOKS_FILE_VOID, "no hook in this file loads", error, hooks_file)


def mod_sources(loader: Loader, entry: Path) -> dict[str, str]:
    """Return the text of a module, and of the plugin's files that it imports, directly or not, by real path."""
    texts: dict[str, str] = {}
    pending = [entry]
    while pending:
        path = pending.pop()
        real = os.path.realpath(path)
        if real in texts or not (loader.contains(path) and os.path.isfile(path)):
            continue
        loader.count_files(1, entry)
        texts[real] = loader.read_any_text(path, _MAX_FILE_BYTES) or ""
        for name in set(_RELATIVE_IMPORT.findall(texts[real])):
            # TypeScript names a .ts file by the .js file that it would become.
            stems = {name, name.removesuffix(".js")}
            pending += [Path(os.path.normpath(path.parent / f"{stem}{end}")) for stem in stems for end in _ENDINGS]
    return texts
