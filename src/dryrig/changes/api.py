"""`diff`, the entry point: the behaviour that differs between two versions of a plugin, project or marketplace."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dryrig.agents.registry import DEFAULT_CLI, profile_for
from dryrig.audit.api import check_budget, choose_plugins
from dryrig.audit.pool import thread_pool
from dryrig.audit.trust import distrust_source
from dryrig.changes.contents import compare_trees
from dryrig.changes.groups import without_repeats
from dryrig.changes.pairs import Catalogue, Listed, Pair, pair_plugins, read_catalogue
from dryrig.changes.plugin import DiffOptions, PluginDiff
from dryrig.changes.reach import is_for_people
from dryrig.changes.result import Change, Diff, DiffInterrupted, DiffPart, Gap
from dryrig.changes.sources import Sides, local_folders, read_sides
from dryrig.changes.trees import Tree
from dryrig.config import distrusting
from dryrig.core.secrets.redactor import Redactor
from dryrig.sandbox.probe import probe_sandbox
from dryrig.sandbox.trees import storable

_MANIFEST = re.compile(r"(.+)/\.\w+-plugin/plugin\.json")


def diff(
    old: str | os.PathLike[str],
    new: str | os.PathLike[str] = ".",
    *,
    cli: str = DEFAULT_CLI,
    only: Sequence[str] = (),
    fetch: bool = False,
    budget: float = 1,
    seed: int = 0,
    concurrency: int | None = None,
    on_progress: Callable[[str], None] | None = None,
    on_warning: Callable[[str], None] | None = None,
) -> Diff:
    """Run two versions of a plugin, project or marketplace in the sandbox, and return the behaviour that differs.

    Args:
        old: A folder, `npm:NAME@VERSION`, `git+URL@COMMIT`, a git revision, or two as `A..B` or `A...B`.
        new: A folder, a remote source or a revision. A revision is taken at this folder, or else at the current one.
        cli: The CLI whose rules to follow.
        only: Names or globs of the plugins of a marketplace to compare.
        fetch: Whether to fetch a marketplace's remote plugins whose pinned source has changed.
        budget: A factor on the number of runs in which hooks are explored.
        seed: Chooses the order in which they are explored.
        concurrency: How many runs to start at once. The default is twice the cores, and at most 8.
        on_progress: Called with each component that is done, by one thread at a time.
        on_warning: Called with each note about settings that are ignored.

    Returns:
        The changes, and what stays undecided. Neither source is modified.

    Raises:
        InvalidInput: A source does not exist or is ambiguous, or nothing loads from either.
        SetupError: A remote source cannot be fetched, or there is no sandbox.
        KeyboardInterrupt: On Ctrl-C. Its `partial` is the result so far, once runs have started.
    """
    started, lock = time.monotonic(), threading.Lock()
    check_budget(budget)
    profile_for(cli)

    def report(component: str) -> None:
        with lock:
            if on_progress:
                on_progress(component)

    with contextlib.ExitStack() as stack:
        for folder in dict.fromkeys(local_folders(old, new)):
            stack.enter_context(distrust_source(folder, [cli], "strict", on_warning or (lambda text: None), "diff"))
        sides = read_sides(old, new)
        changed = compare_trees(sides.old, sides.new)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dryrig-"))).resolve()
        stack.enter_context(distrusting([scratch]))
        before, after = (
            read_catalogue(tree if changed or only else Tree(), scratch / side / sides.name, cli)
            for side, tree in (("old", sides.old), ("new", sides.new))
        )
        pairs, is_marketplace = pair_plugins(before, after), before.is_marketplace or after.is_marketplace
        chosen = choose_plugins(only, [name for pair in pairs for name in _names(pair)], is_marketplace=is_marketplace)
        about_source = DiffPart() if only else _about_source(sides, changed, before, after)
        has_several = len(pairs) > 1 or any(one.folder != "" for one in (*before.plugins, *after.plugins))
        pairs = [pair for pair in pairs if chosen.intersection(_names(pair))]
        # The pool of runs ends first, since the threads of the others wait for it.
        plugin_pool, part_pool, run_pool = (stack.enter_context(thread_pool(n)) for n in (4, 8, concurrency))
        options = DiffOptions(
            sides=sides,
            changed=changed,
            cli=cli,
            in_marketplace=has_several,
            marketplace_file=after.file or before.file,
            fetch=fetch,
            budget=budget,
            seed=seed,
            part_pool=part_pool,
            run_pool=run_pool,
            on_progress=report,
        )
        every = (PluginDiff(pair, options, scratch / str(number)) for number, pair in enumerate(pairs))
        plugins = [plugin for plugin in every if plugin.is_changed]
        listed = {name for name in changed if not only or any(_holds(pair, name) for pair in pairs)}

        def result(*, is_partial: bool = False) -> Diff:
            parts = [about_source, *(part for plugin in plugins for part in list(plugin.parts))]
            parts += [plugin.interrupted() for plugin in plugins if not plugin.done.is_set()]
            return _result(sides, cli, DiffPart.join(parts), listed, started, is_partial)

        if plugins:
            probe_sandbox()
        try:
            list(plugin_pool.map(PluginDiff.run, plugins))
        except KeyboardInterrupt:
            # Before the pools end the runs, which would then look like changes.
            raise DiffInterrupted(result(is_partial=True)) from None
        return result()


def _names(pair: Pair) -> list[str]:
    return [one.entry.name for one in pair if one]


def _holds(pair: Pair, file: str) -> bool:
    return any(one and one.folder is not None and file.startswith(f"{one.folder}/".lstrip("/")) for one in pair)


def _about_source(sides: Sides, changed: set[str], old: Catalogue, new: Catalogue) -> DiffPart:
    """Return what belongs to none of the plugins that are compared."""
    part = DiffPart(gaps=list(_unlisted_plugins(sides, changed, [*old.plugins, *new.plugins])))
    part.files = {old.file, new.file} & changed
    if old.file and new.file and bool(old.fault) != bool(new.fault):
        before, after = (Redactor().text(one.fault) or "it can be added" for one in (old, new))
        part.changes.append(Change(component="marketplace", file=new.file, kind="crash", old=before, new=after))
    elif new.fault and changed:
        part.gaps.append(Gap(file=new.file, reason=Redactor().text(new.fault), component="marketplace"))
    return part


def _unlisted_plugins(sides: Sides, changed: set[str], listed: Sequence[Listed]) -> Iterator[Gap]:
    known = {one.folder for one in listed}
    found = (_MANIFEST.fullmatch(name) for name in sides.new.files if name.endswith("/plugin.json"))
    for folder in sorted({match[1] for match in found if match} - known):
        inside = (name for name in changed if name.startswith(f"{folder}/"))
        if not folder.startswith(".") and not all(map(is_for_people, inside)):
            yield Gap(file=folder, reason="this plugin changed, but the source does not list it; compare its folder")


def _result(sides: Sides, cli: str, found: DiffPart, changed: set[str], started: float, is_partial: bool) -> Diff:
    used = found.files | found.named_files
    # A folder stands for all its files, as when a plugin is added or could not be compared.
    folders = tuple("" if name == "." else f"{name}/" for name in used - changed - found.files)
    redactor = Redactor()
    names = {name: redactor.text(storable(name)) for name in sorted(changed)}
    return Diff(
        old=sides.labels[0],
        new=sides.labels[1],
        cli=cli,
        changes=sorted(without_repeats(found.changes), key=lambda change: (change.rank, change.plugin)),
        gaps=sorted(found.gaps, key=lambda gap: (gap.plugin, gap.file, gap.side, gap.lines)),
        changed_files=list(names.values()),
        inert_files=[shown for name, shown in names.items() if name not in used and not name.startswith(folders)],
        runs=found.runs,
        duration_ms=(time.monotonic() - started) * 1000,
        is_partial=is_partial,
    )
