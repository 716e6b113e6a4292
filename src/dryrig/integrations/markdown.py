"""The comment and the step summary. Others' text stands only in code, where it can mention or link to no one."""

from __future__ import annotations

from msgspec.structs import replace

from dryrig.core.text import shorten
from dryrig.integrations.content import Content
from dryrig.reports import phrases
from dryrig.reports.comparison import comparison_markdown, headline
from dryrig.reports.markdown import block, code, markdown_report
from dryrig.runs.changes import Comparison
from dryrig.runs.results import CaseResult

# GitHub takes 65,536 characters, and does not say how it counts them. No count is above that of bytes.
MAX_COMMENT_BYTES = 65_000
MAX_SUMMARY_BYTES = 2**20

_MOST_FAILURES, _MOST_OPEN = 50, 3
_LONGEST_EXPLANATION = 3000
_ROOM_FOR_THE_END = 1000


def brief_report(content: Content, limit: int) -> str:
    """Whole paragraphs are left out to fit, so that no cut leaves a code block open."""
    run, unmet = content.run, content.unmet
    paragraphs = [f"## {content.headline}", content.figures, *_gate(content)]
    room = limit - _ROOM_FOR_THE_END - size("\n\n".join(paragraphs))

    def add(paragraph: str) -> bool:
        nonlocal room
        if fits := size(paragraph) + 2 <= room:
            paragraphs.append(paragraph)
            room -= size(paragraph) + 2
        return fits

    for paragraph in _changes(content.comparison, room // 2):
        add(paragraph)
    shown = 0
    if unmet and add("### Cases that did not pass"):
        while shown < min(len(unmet), _MOST_FAILURES) and add(_failure(unmet[shown], opened=shown < _MOST_OPEN)):
            shown += 1
    if shown < len(unmet):
        paragraphs.append(f"{len(unmet) - shown:,} more did not pass. The run's folder has them all.")
    for note in phrases.run_notes(run):
        add(f"Note: {code(shorten(note, 400))}")
    return "\n\n".join([*paragraphs, _origin(content)]) + "\n"


def full_report(content: Content, limit: int) -> str:
    rest = markdown_report(content.run).partition("\n")[2]
    top = [f"# {content.headline}", *_gate(content), *_changes(content.comparison, limit)]
    text = "\n\n".join([*top, rest.strip(), _origin(content)]) + "\n"
    return text if size(text) <= limit else brief_report(content, limit)


def size(text: str) -> int:
    return len(text.encode())


def _gate(content: Content) -> list[str]:
    return [code(shorten(content.gate, 250))] if content.gate and not content.passed else []


def _changes(comparison: Comparison | None, limit: int) -> list[str]:
    if not comparison:
        return []
    # A change with no `rerun` is listed without its explanation, which follows among the cases that did not pass.
    listed = {
        group: tuple(replace(change, rerun="") for change in getattr(comparison, group))
        for group in ("new_failures", "undecided")
    }
    text = comparison_markdown(replace(comparison, **listed), level=3).strip()
    return [text if size(text) <= limit else f"### Changes: {headline(comparison)}"]


def _failure(case: CaseResult, *, opened: bool) -> str:
    text = phrases.explanation(case)
    if len(text) > _LONGEST_EXPLANATION:
        text = f"{text[: _LONGEST_EXPLANATION - 500]}\n...\n{text[-500:]}"
    title = f"**{case.outcome}** {code(shorten(case.id))} at {code(shorten(case.place))}"
    why = block(text) if opened else f"<details><summary>Why</summary>\n\n{block(text)}\n\n</details>"
    return f"{title}\n\n{why}"


def _origin(content: Content) -> str:
    commit = f" of commit {code(content.commit[:12])}" if content.commit else ""
    link = f", in [this job]({content.link})" if content.link else ""
    return f"Run {code(shorten(content.run_name, 60))}{commit}{link}."
