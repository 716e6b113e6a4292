"""How Claude Code finds output styles. A style is named by its front matter, or else by its file."""

import os
from collections.abc import Iterable
from pathlib import Path

from dryrig.agents.loader.components import markdown_files, read_markdown
from dryrig.agents.loader.fields import likely_typo_of
from dryrig.agents.loader.front_matter import as_text
from dryrig.agents.loader.layout import Loader
from dryrig.agents.plugin import Component, Scope

_KEYS = ("name", "description", "keep-coding-instructions", "force-for-plugin")


def read_plugin_styles(loader: Loader) -> None:
    is_declared = "outputStyles" in loader.manifest.data
    _add(loader, loader.declared_paths("outputStyles") if is_declared else [loader.root / "output-styles"], "plugin")


def read_project_styles(loader: Loader) -> None:
    _add(loader, [loader.root / ".claude/output-styles"], "project")


def _add(loader: Loader, tops: Iterable[Path], scope: Scope) -> None:
    prefix = f"{loader.plugin.name}:" if scope == "plugin" else ""
    for top in tops:
        for path in [top] if os.path.isfile(top) else markdown_files(loader, top, scope):
            if markdown := read_markdown(loader, path):
                fields = markdown.front_matter.data
                typos = [key for key in fields if likely_typo_of(key, _KEYS)]
                loader.report_unknown_keys(markdown.front_matter, (), typos, _KEYS)
                style = Component(
                    name=prefix + (as_text(fields.get("name")) or path.stem),
                    description=as_text(fields.get("description")),
                    body=markdown.body,
                    path=path,
                    front_matter=fields,
                    offered=False,
                    scope=scope,
                )
                loader.plugin.output_styles.append(style)
