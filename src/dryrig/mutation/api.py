"""`Mutation`, the entry point: finds the mutants of what some cases test, and tries the cases on each."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, as_completed
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from dryrig.audit.api import check_budget
from dryrig.audit.pool import thread_pool
from dryrig.cases.discovery import find_cases, select
from dryrig.config import find_config
from dryrig.core.errors import InvalidInput
from dryrig.core.text import count
from dryrig.core.typos import unknown
from dryrig.coverage.api import measure_cases
from dryrig.mutation.copies import Copies
from dryrig.mutation.mutant import Mutant, MutantResult, MutationRun
from dryrig.mutation.selection import Baseline, CaseSelector, parts_of
from dryrig.mutation.subjects import OPERATORS, find_subjects, roots_of
from dryrig.mutation.survivors import Survivors
from dryrig.mutation.trials import Trials, problem_of
from dryrig.runner.api import make_redactor
from dryrig.runner.runner import DEFAULT_CONCURRENCY
from dryrig.sandbox.probe import probe_sandbox

# Takes a number of things and their name, and gives a block whose value is called with the outcome of each.
Progress = Callable[[int, str], contextlib.AbstractContextManager[Callable[[str], None]]]


class Mutation:
    """The cases under `paths`, and the mutants of what they test. The arguments are the options of `dryrig mutate`.

    Raises InvalidInput if there is no case that can be used, or no mutant.
    """

    def __init__(
        self,
        paths: Sequence[Path] = (),
        *,
        filters: Sequence[str] = (),
        files: Sequence[str] = (),
        operators: Sequence[str] = (),
        max_mutants: int | None = None,
        warn: Callable[[str], None] = lambda text: None,
    ) -> None:
        for name in operators:
            if name not in OPERATORS:
                raise InvalidInput(unknown("operator", name, OPERATORS))
        self.config = find_config()
        found = select(find_cases(paths, self.config, warn, each_path=True), filters, None)
        self._roots = {case: roots for case in found if (roots := roots_of(case))}
        self.subjects = find_subjects(self._roots)
        if not self._roots:
            raise InvalidInput(
                f"found {count(len(found), 'case')}, and none is a hook, agent or permissions case that tests a local "
                "plugin, project or script without a real model, so there is nothing to mutate"
            )
        self.redactor = make_redactor(self._roots)
        mutants = _distinct([list(subject.mutants()) for subject in self.subjects])
        for glob in files:
            if not any(_is_in(mutant, glob) for mutant in mutants):
                known = dict.fromkeys(mutant.file for mutant in mutants)
                raise InvalidInput(f"--file: {unknown('file with a mutant', glob, known)}")
        mutants = [mutant for mutant in mutants if not files or any(_is_in(mutant, glob) for glob in files)]
        mutants = [mutant for mutant in mutants if not operators or mutant.operator in operators]
        # A sample that is spread over all files, and that an edit elsewhere leaves as it is.
        valid = (mutant for mutant in sorted(mutants, key=_hash) if mutant.content() is not None)
        chosen = set(islice(valid, max_mutants))
        self.mutants = [mutant for mutant in mutants if mutant in chosen]
        self.total = len(mutants) if len(chosen) == max_mutants else len(chosen)
        if not self.mutants:
            chosen_by = "of the chosen operators " if operators else ""
            raise InvalidInput(f"there is no mutant {chosen_by}in what the cases test, so nothing was measured")

    def run(
        self,
        *,
        concurrency: int | None = None,
        explore: bool = True,
        budget: float = 1,
        progress: Progress = lambda total, noun: contextlib.nullcontext(lambda outcome: None),
    ) -> MutationRun:
        """Try the cases on each mutant. Ctrl-C gives the results so far. Raises SetupError without the sandbox."""
        check_budget(budget)
        probe_sandbox()
        started, interrupted = time.monotonic(), False
        self._results: dict[Mutant, MutantResult] = {}
        self._left_out: dict[str, str] = {}
        self._progress = progress
        self._workers = concurrency or self.config.settings.concurrency or DEFAULT_CONCURRENCY
        with Copies.made_for(self.subjects) as self._copies:
            try:
                # The pool of runs ends first, since the threads of the other wait for it.
                with thread_pool(self._workers) as pool, thread_pool(self._workers) as run_pool:
                    self._try_all(pool)
                    if explore:
                        self._examine_survivors(pool, run_pool, budget)
            except KeyboardInterrupt:
                interrupted = True
        results = [self._results[mutant] for mutant in self.mutants if mutant in self._results]
        return MutationRun(
            results=[result for result in results if result.killed_by not in self._left_out],
            total=self.total,
            cases=len(self._roots) - len(self._left_out),
            left_out=dict(sorted(self._left_out.items())),
            interrupted=interrupted,
            duration_ms=(time.monotonic() - started) * 1000,
        )

    def _try_all(self, pool: Executor) -> None:
        unchanged, baselines = self._copies.unchanged, []
        parts = [(part, roots) for case, roots in self._roots.items() for part in parts_of(case)]
        with self._progress(len(parts), "inputs") as report:
            measured = measure_cases(
                [unchanged.case(part) for part, _ in parts],
                concurrency=self._workers,
                on_case=lambda each: report(each.result.outcome),
            )
        for (part, roots), each in zip(parts, measured, strict=True):
            baselines.append(Baseline(part, roots, each.reach, each.seconds))
            if problem := unchanged.original(problem_of(each.result)):
                self._left_out.setdefault(part.id, f"does not pass on the unchanged copy: {problem}")
        baselines = [each for each in baselines if each.case.id not in self._left_out]
        self._selector = CaseSelector(baselines, self.subjects, unchanged)
        self._trials, pending = Trials(), self.mutants
        while pending:
            self._each(pending, self._try, pool, "mutants")
            self._left_out |= {name: f"is unstable: {how}" for name, how in self._trials.unstable.items()}
            # A case that turned out to be unstable has killed nothing.
            pending = [mutant for mutant, result in self._results.items() if result.killed_by in self._left_out]

    def _examine_survivors(self, pool: Executor, run_pool: Executor, budget: float) -> None:
        left = [mutant for mutant in self.mutants if self._results[mutant].outcome == "survived"]
        examiners: dict[Mutant, Survivors] = {}
        searches = []
        for subject in self.subjects:
            own = [mutant for mutant in left if (mutant.root, mutant.cli) == (subject.root, subject.cli)]
            # A case for a script by itself would need the command line and the events of its hook.
            if own and subject.is_whole:
                folder = next(case.folder for case, roots in self._roots.items() if subject.root in roots)
                survivors = Survivors(subject, self._copies.unchanged, folder, run_pool, budget)
                examiners |= dict.fromkeys(own, survivors)
                original = survivors.original
                searches += [pool.submit(original.explore, hook, own, budget) for hook in original.runners]
        with self._progress(len(searches), "hooks") as report:
            for search in as_completed(searches):
                search.result()
                report("explored")

        def examine(mutant: Mutant) -> MutantResult:
            with self._copies.borrowed() as copy:
                return examiners[mutant].examine(self._results[mutant], copy)

        self._each(list(examiners), examine, pool, "survivors")

    def _each(self, mutants: list[Mutant], judge: Callable[[Mutant], MutantResult], pool: Executor, noun: str) -> None:
        with self._progress(len(mutants), noun) as report:
            for future in as_completed([pool.submit(judge, mutant) for mutant in mutants]):
                result = self._results[future.result().mutant] = future.result()
                report(result.outcome)

    def _try(self, mutant: Mutant) -> MutantResult:
        if len(self._left_out) == len(self._roots):
            return MutantResult(mutant, "undecided", "no case passes on the unchanged copy")
        with self._copies.borrowed() as copy:
            return self._trials.try_mutant(mutant, self._selector.covering(mutant, self._trials.kills), copy)


def _distinct(by_subject: Iterable[list[Mutant]]) -> list[Mutant]:
    """Return the mutants by file and place. Those of a file that several subjects share are listed once."""
    found: dict[object, list[Mutant]] = {}
    for mutants in by_subject:
        own: dict[object, list[Mutant]] = {}
        for mutant in mutants:
            own.setdefault((mutant.path, mutant.line, mutant.column, mutant.change), []).append(mutant)
        found = own | found
    listed = (mutant for mutants in found.values() for mutant in mutants)
    return sorted(listed, key=lambda mutant: (mutant.path, mutant.line, mutant.column, mutant.operator))


def _is_in(mutant: Mutant, glob: str) -> bool:
    """Return whether a path or glob names the mutant's file or a folder of it, from here or from the plugin's root."""
    glob = os.path.normpath(glob)
    names = (mutant.file, mutant.relative_path, str(mutant.path), mutant.path.name)
    is_below = mutant.path.is_relative_to(os.path.realpath(glob))
    return is_below or any(fnmatchcase(name, pattern) for name in names for pattern in (glob, f"{glob}/*"))


def _hash(mutant: Mutant) -> bytes:
    return hashlib.sha256(ascii((mutant.relative_path, mutant.change, mutant.column)).encode()).digest()
