"""From a source to its audit: one plugin, or those of a marketplace side by side."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from dryrig.agents.inspection import Listing, Problem
from dryrig.agents.plugin import SEVERITIES
from dryrig.agents.registry import DEFAULT_CLI, adapter_for, is_confined
from dryrig.agents.sources import is_remote, resolve_source
from dryrig.audit import reading
from dryrig.audit.codes import CODES
from dryrig.audit.findings import Component, Examination, Finding
from dryrig.audit.plugin import Examiner
from dryrig.audit.portability import side_by_side
from dryrig.audit.result import Audit, PluginAudit
from dryrig.audit.trust import distrusted
from dryrig.core.errors import DryrigError, InvalidInput, Place, SetupError, unknown
from dryrig.core.redaction import Redactor
from dryrig.sandbox.bubblewrap import OPT_OUT
from dryrig.sandbox.policy import SandboxMode
from dryrig.sandbox.process import cancellation, probe_sandbox

_WITHOUT_SANDBOX = (
    "`dryrig audit --static` runs nothing and needs no sandbox; --no-sandbox runs your own code unconfined"
)
_Placed = TypeVar("_Placed", Finding, Component)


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
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_warning: Callable[[str], None] = lambda text: None,
) -> Audit:
    """`ignore` holds CODE or CODE:PATH. `only` and `fetch` choose among a marketplace's plugins.

    `cli` may name several, with commas between. They are then audited side by side.
    `for_cases` keeps the probes, for `write_cases`.
    """
    started = time.monotonic()
    rules = [_ignore_rule(text) for text in ignore]
    root = resolve_source(source)
    clis = list(dict.fromkeys(name.strip() for name in cli.split(",")))
    markets = {name: adapter_for(name).inspector.marketplace(root) for name in clis}
    is_market = any(markets.values())
    itself = Listing(root.name, root, Place(str(root)))
    listed = _chosen({name: one.listings if one else [itself] for name, one in markets.items()}, only, is_market)
    workers = concurrency or min(2 * (os.cpu_count() or 1), 8)
    found: list[Finding] = []
    with distrusted(root, clis, sandbox, on_warning), _pool(workers) as outer, _pool(workers) as inner:
        futures = {}
        for name, market in markets.items():
            others = tuple(other for other in clis if other != name)
            examiner = Examiner(
                cli=name, static=static, sandbox=sandbox, pool=inner, others=others, for_cases=for_cases
            )
            job = _Job(examiner, os.fspath(source), root, fetch)
            job.remote = is_remote(source)
            job.check_the_sandbox(listed[name])
            futures[name] = [outer.submit(job.audit, listing, alone=market is None) for listing in listed[name]]
            found += [job.placed(reading.from_warning(one, root), "") for one in (market.warnings if market else ())]
        every = [future for own in futures.values() for future in own]
        for done, _ in enumerate(as_completed(every), start=1):
            if done % len(clis) == 0 or done == len(every):
                on_progress(-(-done // len(clis)), -(-len(every) // len(clis)))
        audits = [(name, [future.result() for future in own]) for name, own in futures.items()]

    plugins = side_by_side(audits) if len(clis) > 1 else audits[0][1]
    found += [finding for plugin in plugins for finding in plugin.findings]
    found.sort(key=lambda one: (SEVERITIES.index(one.severity), one.plugin, one.file, one.line or 0))
    ignored = {finding for finding in found if any(rule(finding) for rule in rules)}
    unexercised = [] if static else _unexercised(plugins, rules)
    return Audit(
        source=re.sub(r"(?<=://)[^/@]*@(?=[^/]*/)", "", os.fspath(source)),
        root=root,
        is_remote=job.remote,
        is_marketplace=is_market
        and (
            len(plugins) != 1
            or plugins[0].skipped != ""
            or any(len(one.listings) > 1 for one in markets.values() if one)
        ),
        cli=",".join(clis),
        static=static,
        plugins=plugins,
        findings=[finding for finding in found if finding not in ignored],
        ignored=[finding for finding in found if finding in ignored],
        unexercised=unexercised,
        duration_ms=(time.monotonic() - started) * 1000,
    )


class _Job:
    def __init__(self, examiner: Examiner, source: str, root: Path, fetch: bool) -> None:
        self.examiner, self.source, self.root, self.fetch = examiner, source, root, fetch
        self.remote = False
        self.redactor = Redactor()
        self._lock = threading.Lock()

    def confines(self, listing: Listing) -> bool:
        folders = [listing.source] if isinstance(listing.source, Path) else []
        return is_confined(self.examiner.sandbox, folders, foreign=self.remote or not folders)

    def check_the_sandbox(self, listings: Sequence[Listing]) -> None:
        if self.examiner.static:
            return
        try:
            if any(self.confines(listing) for listing in listings if not self.why_skipped(listing)):
                probe_sandbox()
        except SetupError as error:
            raise SetupError(f"{str(error).replace(OPT_OUT, '').strip()}\n{_WITHOUT_SANDBOX}") from None

    def why_skipped(self, listing: Listing) -> str:
        return (
            "it is remote, and --fetch was not given"
            if is_remote(listing.source or "") and not self.fetch
            else listing.reason
        )

    def audit(self, listing: Listing, *, alone: bool) -> PluginAudit:
        if reason := self.why_skipped(listing):
            problem = Problem("not-audited", "note", f"{listing.name} was not exercised: {reason}", place=listing.place)
            finding = reading.from_warning(listing.fault, self.root) if listing.fault else reading.from_problem(problem)
            return PluginAudit(name=listing.name, findings=[self.placed(finding, listing.name)], skipped=reason)
        try:
            return self._audit(listing, alone=alone)
        except Exception as error:
            # Whatever one plugin brings about, the others of a marketplace are still audited.
            if alone:
                raise
            reason = self.redactor.text(str(error) if isinstance(error, DryrigError) else repr(error))
            finding = replace(reading.incomplete(reason), file=listing.place.file, line=listing.place.line)
            return PluginAudit(name=listing.name, findings=[self.placed(finding, listing.name)], skipped=reason)

    def _audit(self, listing: Listing, *, alone: bool) -> PluginAudit:
        assert listing.source
        folder, confined = resolve_source(listing.source), self.confines(listing)
        examiner = replace(self.examiner, sandbox="strict" if confined else False)
        name, found = self._staged(examiner, listing, folder) if listing.declared else examiner.examine(folder)
        name = name if alone or listing.place.line is None else listing.name
        if not alone and folder == self.root:
            # The plugins that this folder holds are audited beside it.
            found.findings = [finding for finding in found.findings if finding.code != "marketplace"]
        with self._lock:
            self.redactor = self.redactor.knowing(None, found.secrets)
        own = None if isinstance(listing.source, Path) else folder
        return PluginAudit(
            name=name,
            findings=[self.placed(replace(one, file=one.file or str(folder)), name, own) for one in found.findings],
            components=[self.placed(component, name, own) for component in found.components],
            probes=found.probes,
            source=None if listing.declared else self._source_of(listing.source),
            confined=confined,
        )

    def _staged(self, examiner: Examiner, listing: Listing, folder: Path) -> tuple[str, Examination]:
        with tempfile.TemporaryDirectory(prefix="dryrig-") as parent:
            copy = Path(parent, folder.name)
            try:
                manifest = adapter_for(examiner.cli).inspector.stage(listing, folder, copy)
            except InvalidInput:
                # Its own manifest is unreadable, which is a finding.
                return examiner.examine(folder)
            # The copy is laid out for this CLI, so it shows nothing about another.
            name, found = replace(examiner, others=(), for_cases=False).examine(copy)

        def moved(item: _Placed) -> _Placed:
            path = Path(os.path.abspath(item.file or copy))
            if path == manifest:
                return replace(item, file=listing.place.file, line=listing.place.line)
            return replace(item, file=str(folder / path.relative_to(copy))) if path.is_relative_to(copy) else item

        findings, components = [moved(one) for one in found.findings], [moved(one) for one in found.components]
        return name, Examination(findings, components, secrets=found.secrets)

    def _source_of(self, source: Path | str) -> Path | str:
        if not self.remote or isinstance(source, str):
            return source
        inside = source.relative_to(self.root)
        return f"{self.source}{'/' if '#' in self.source else '#'}{inside}" if inside.parts else self.source

    def placed(self, item: _Placed, plugin: str, own_root: Path | None = None) -> _Placed:
        """With its plugin named, its file relative to the source, and any secret in it masked."""
        file = os.path.relpath(item.file, own_root or self.root) if item.file else ""
        item = replace(
            item, plugin=plugin, cli=item.cli or self.examiner.cli, file=f"{plugin}:{file}" if own_root else file
        )
        texts = {key: self.redactor.text(value) for key, value in vars(item).items() if isinstance(value, str)}
        return replace(item, **texts)  # type: ignore[arg-type]


def _chosen(listed: dict[str, list[Listing]], only: Sequence[str], is_marketplace: bool) -> dict[str, list[Listing]]:
    if only and not is_marketplace:
        raise InvalidInput("--plugin chooses among the plugins of a marketplace, and this source is not one")
    names = [listing.name for listings in listed.values() for listing in listings]
    for pattern in only:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise InvalidInput(unknown("plugin", pattern, names))
    return {
        cli: [listing for listing in listings if not only or any(fnmatchcase(listing.name, one) for one in only)]
        for cli, listings in listed.items()
    }


def _unexercised(plugins: Sequence[PluginAudit], rules: Sequence[Callable[[Finding], bool]]) -> list[Component]:
    """Ignoring the code `not-exercised` excuses the components that are declared under its path."""

    def is_excused(component: Component) -> bool:
        finding = Finding(code="not-exercised", severity="note", message=component.detail, file=component.file)
        return any(rule(finding) for rule in rules)

    components = [component for plugin in plugins for component in plugin.components]
    return [one for one in components if not one.exercised and one.status != "broken" and not is_excused(one)]


def _ignore_rule(text: str) -> Callable[[Finding], bool]:
    code, _, pattern = text.strip().partition(":")
    if code not in CODES:
        raise InvalidInput(f"cannot ignore: {unknown('code', code, CODES)}")
    patterns = (pattern or "*", f"{pattern.rstrip('/')}/*")
    return lambda finding: finding.code == code and any(fnmatchcase(finding.file, one) for one in patterns)


@contextlib.contextmanager
def _pool(workers: int) -> Iterator[Executor]:
    """Leaving it early, as on Ctrl-C, ends the processes that its threads have started."""
    cancel = threading.Event()
    pool = ThreadPoolExecutor(workers, "dryrig-audit", initializer=cancellation.set, initargs=(cancel,))
    try:
        yield pool
    finally:
        cancel.set()
        pool.shutdown(cancel_futures=True)
