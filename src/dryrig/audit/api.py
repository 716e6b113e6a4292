"""`audit`, the entry point: audits one plugin or project, or all the plugins of a marketplace, under each CLI."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from dryrig.agents.registry import DEFAULT_CLI
from dryrig.agents.sources import is_remote, resolve_source
from dryrig.audit.components import MarketplaceEntry, read_marketplace
from dryrig.audit.entries import EntryAuditor
from dryrig.audit.observations import AuditPart
from dryrig.audit.plugin import AuditOptions, with_quoted_line
from dryrig.audit.pool import thread_pool
from dryrig.audit.portability import join_clis
from dryrig.audit.progress import AuditEvent, AuditInterrupted, AuditStarted, EventStream, FilesRead
from dryrig.audit.result import Audit, PluginAudit
from dryrig.audit.trust import distrust_source
from dryrig.config import MAX_BUDGET
from dryrig.core.diagnostics import Diagnostic
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.typos import unknown
from dryrig.rules import audit_codes, notes
from dryrig.sandbox.policy import SandboxMode


def audit(
    source: str | os.PathLike[str],
    *,
    static: bool = False,
    ignore: Sequence[str] = (),
    only: Sequence[str] = (),
    fetch: bool = False,
    for_cases: bool = False,
    sandbox: SandboxMode = "auto",
    cli: str = DEFAULT_CLI,
    concurrency: int | None = None,
    budget: float = 1,
    seed: int = 0,
    on_event: Callable[[AuditEvent], None] = lambda event: None,
    on_warning: Callable[[str], None] = lambda text: None,
) -> Audit:
    """Audit a folder or a pinned remote source, with the options of `dryrig audit`.

    `only` is its --plugin, and `for_cases` drafts the cases for --write-cases. `on_event` is called from several
    threads, one at a time. Ctrl-C raises `AuditInterrupted`, with what is known by then.
    """
    started = time.monotonic()
    is_ignored = _ignore_filter(ignore)
    check_budget(budget)
    root = resolve_source(source)
    clis = list(dict.fromkeys(name.strip() for name in cli.split(",")))
    markets = {name: market for name in clis if (market := read_marketplace(root, name))}
    itself = MarketplaceEntry(root.name, root, Place(str(root)))
    entries = {name: markets[name].entries if name in markets else [itself] for name in clis}
    names = [entry.name for own in entries.values() for entry in own]
    chosen = choose_plugins(only, names, is_marketplace=bool(markets))
    has_many = any(len(own) > 1 for own in entries.values())
    selected = {name: [entry for entry in own if entry.name in chosen] for name, own in entries.items()}
    about_marketplaces: list[Diagnostic] = []

    def result(by_cli: dict[str, list[PluginAudit]]) -> Audit:
        audits = join_clis(by_cli) if len(clis) > 1 else by_cli[clis[0]]
        findings = [*about_marketplaces, *(finding for plugin in audits for finding in plugin.findings)]
        findings.sort(key=lambda finding: (finding.rank, finding.plugin, finding.file, finding.line or 0))
        is_single = len(audits) == 1 and not audits[0].skipped and not has_many
        components = [] if static else [component for plugin in audits for component in plugin.components]
        unexercised = [item for item in components if not item.exercised and item.status != "broken"]
        return Audit(
            source=re.sub(r"(?<=://)[^/@]*@(?=[^/]*/)", "", os.fspath(source)),  # Without a URL's user and password.
            root=root,
            is_remote=is_remote(source),
            is_marketplace=bool(markets) and not is_single,
            clis=clis,
            static=static,
            plugins=audits,
            findings=[finding for finding in findings if not is_ignored(finding.code, finding.file)],
            ignored=[finding for finding in findings if is_ignored(finding.code, finding.file)],
            unexercised=[item for item in unexercised if not is_ignored(notes.NOT_EXERCISED.code, item.file)],
            duration_ms=(time.monotonic() - started) * 1000,
        )

    events = EventStream(on_event, is_ignored)
    with (
        distrust_source(root, clis, sandbox, on_warning),
        thread_pool(concurrency) as plugin_pool,
        thread_pool(concurrency) as run_pool,
    ):
        auditors = {}
        for name in clis:
            others = [other for other in clis if other != name]
            options = AuditOptions(name, others, static, for_cases, run_pool, budget=budget, seed=seed)
            auditors[name] = EntryAuditor(options, os.fspath(source), root, sandbox, fetch, name in markets, events)
            if not static:
                auditors[name].check_sandbox(selected[name])
            if name in markets:
                found = [with_quoted_line(item, root) for item in markets[name].diagnostics]
                about_marketplaces += auditors[name].finish("", AuditPart(found)).findings
        try:
            events.send(AuditStarted(sum(map(len, selected.values())), has_many, len(clis) > 1))
            events.send(FilesRead(about_marketplaces, []))
            running = {name: plugin_pool.map(auditors[name].audit, selected[name]) for name in clis}
            by_cli = {name: list(audits) for name, audits in running.items()}
        except KeyboardInterrupt:
            # Before the pools end the runs, which would then look like failures of the audited code.
            events.close()
            known = {name: list(map(auditors[name].so_far, selected[name])) for name in clis}
            raise AuditInterrupted(replace(result(known), is_partial=True)) from None
    return result(by_cli)


def check_budget(budget: float) -> None:
    if not 0 < budget <= MAX_BUDGET:
        raise InvalidInput(f"the budget must be above 0 and at most {MAX_BUDGET}, not {budget}")


def choose_plugins(only: Sequence[str], names: Sequence[str], *, is_marketplace: bool) -> set[str]:
    """Return the names that the globs of --plugin match, or all if there are none."""
    if only and not is_marketplace:
        raise InvalidInput("--plugin chooses among the plugins of a marketplace, and this source is not one")
    for glob in only:
        if not any(fnmatchcase(name, glob) for name in names):
            raise InvalidInput(unknown("plugin", glob, names))
    return {name for name in names if any(fnmatchcase(name, glob) for glob in only or ["*"])}


def _ignore_filter(ignore: Sequence[str]) -> Callable[[str, str], bool]:
    """Return a function that says whether a code is ignored in a file. Each of `ignore` is CODE or CODE:PATH."""
    globs: dict[str, list[str]] = {}
    for text in ignore:
        code, _, path = text.strip().partition(":")
        if code not in audit_codes():
            raise InvalidInput(f"cannot ignore: {unknown('code', code, audit_codes())}")
        globs.setdefault(code, []).extend((path or "*", f"{path.rstrip('/')}/*"))
    return lambda code, file: any(fnmatchcase(file, glob) for glob in globs.get(code, ()))
