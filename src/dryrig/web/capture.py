"""`Capturer`, which sends a query to the pipeline and turns the answer into a fixture file."""

from __future__ import annotations

import json
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from dryrig.cases.discovery import LOCK_NAME, find_cases, new_fixture_folder, unread_folder_warning
from dryrig.cases.fixtures import FixtureReader
from dryrig.config import Config
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.secrets.redactor import MIN_SECRET_LENGTH, Redactor, secrets_in
from dryrig.core.trace import Trace
from dryrig.files.documents import check_size, display_path, parse_json
from dryrig.files.storage import writing
from dryrig.pipelines.conversation import send_turn
from dryrig.pipelines.settings import pipeline_from
from dryrig.pipelines.turns import read_turn
from dryrig.reports.json_report import check_json
from dryrig.runner.api import score_trace
from dryrig.runs.results import CaseResult
from dryrig.web.proposals import Proposal

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


class IdInUse(InvalidInput):
    """Raised when a case already has the id, or a file already has the name."""


class CapturedAnswer(NamedTuple):
    """A live answer and the fixture input that produced it. `suffix` makes the fixture's id and thread unique."""

    input: dict[str, Any]
    trace: Trace
    suffix: str


class FixtureDraft(NamedTuple):
    """The score of an answer by its own fixture, and the document that `capture --json` and the HTTP API give."""

    result: CaseResult
    document: dict[str, Any]


class Capturer:
    """Captures fixtures from one pipeline. Creating it validates the pipeline's configuration."""

    def __init__(self, config: Config, *, url: str | None = None, folder: Path | None = None) -> None:
        if not (url or config.settings.pipeline.url):
            raise InvalidInput("no pipeline to query: pass --url, or set `url` under [pipeline] in dryrig.toml")
        self._config, self.pipeline = config, pipeline_from(config, url)
        self.folder = Path(os.path.abspath(folder)) if folder else new_fixture_folder(config)
        self.redactor = Redactor(self.pipeline.secrets, self.pipeline.credentials)

    async def send(self, fields: dict[str, Any]) -> CapturedAnswer:
        """Make the call that a replay would. Raises RunError if the answer is an error or is incomplete."""
        check_size(fields, None)
        query = fields.get("query")
        if not fields or ("query" in fields and not (isinstance(query, str) and query.strip())):
            raise InvalidInput("the query is empty, or is not text")
        if self.redactor.clean(fields) != fields or _has_secret_key(fields):
            raise InvalidInput(
                "the input holds a secret or invalid text, which must not be saved in a fixture, so nothing was sent; "
                "pass a key as ${NAME} in `headers` or `body` under [pipeline]"
            )
        suffix = os.urandom(4).hex()
        fixture_input = {"query": None, "thread_id": f"captured-{suffix}", "user_id": "harness-bot", **fields}
        if isinstance(fields.get("thread_id"), str) and self.pipeline.settings.isolate:
            # Fixtures that share a thread_id form one conversation, and this answer had no earlier turns.
            fixture_input["thread_id"] = f"{fields['thread_id']}-{suffix}"
        optional = ("query", "thread_id", "user_id")
        fixture_input = {key: value for key, value in fixture_input.items() if value is not None or key not in optional}
        return CapturedAnswer(fixture_input, await send_turn(self.pipeline, read_turn(fixture_input)), suffix)

    def draft(self, answer: CapturedAnswer, *, name: str | None = None, no_cards: bool = False) -> FixtureDraft:
        """Propose a fixture for an answer, and score the answer with it. No assert may hold a secret."""
        trace, masked = answer.trace, self.redactor.clean
        proposal = Proposal(trace, read_turn(answer.input), self.pipeline.settings, no_cards=no_cards)
        asserts = {key: value for key, value in proposal.asserts.items() if masked([key, value]) == [key, value]}
        checks = [check for check in proposal.checks if masked(check) == check]
        notes = [*proposal.notes, *trace.notes]
        if warning := unread_folder_warning(self.folder, self._config):
            notes.append(warning)
        if (asserts, checks) != (proposal.asserts, proposal.checks):
            notes.append("an assert is left out, because it would contain a secret from the answer")
        route = asserts.get("classification.class")
        stem = re.sub(r"[^A-Za-z0-9_-]+", "_", route or "").strip("_-")[:60] or "captured"
        fixture = {
            "id": name or f"{stem}_{answer.suffix}",
            "description": f"Captured on {datetime.now(UTC):%Y-%m-%d}. Review the asserts, then remove the tag.",
            "tags": ["unreviewed"],
            **({"class_expected": route} if route else {}),
            "input": answer.input,
            "asserts": asserts,
            **({"checks": checks} if checks else {}),
        }
        # Score the exact text that will be saved, through the same reader as a run.
        document = parse_json(_fixture_text(fixture), f"{fixture['id']}.json")
        case = FixtureReader(lambda: self._config).read(document.data, self.folder, document, ())
        result = masked(score_trace(case, trace))
        # Stream events are left out, since a secret could be split across them and so escape masking.
        shown = {
            "class": trace.route,
            "confidence": trace.fields["classification"].get("confidence") if trace.route else None,
            "text": trace.final_text,
            "cards": [{"template": card.template, "props": card.props} for card in trace.cards],
            "latency_ms": trace.duration_ms,
            "cost_usd": trace.usage.cost_usd,
        }
        score = {"outcome": result.outcome, "checks": list(map(check_json, result.checks)), "notes": masked(notes)}
        return FixtureDraft(result, {"format": 1, "answer": masked(shown), "fixture": fixture, **score})

    def check_id(self, name: str) -> None:
        """Raise if `name` is not a valid and unused id. Two cases with one id would stop every run."""
        if not _ID.fullmatch(name) or self.redactor.text(name) != name:
            raise InvalidInput(
                "an id is a letter or digit followed by up to 99 letters, digits, _, - or ., and must hold no secret"
            )
        if (file := self.folder / f"{name}.json").name == LOCK_NAME:
            raise InvalidInput("this is the name of the lock file, which no run reads as a fixture; choose another id")
        if os.path.lexists(file):
            raise IdInUse("already exists, and is never overwritten; choose another id", Place(display_path(file)))
        for paths in ([], [self.folder]):
            try:
                cases = find_cases(paths, self._config, lambda _: None)
            except InvalidInput:
                continue  # There are no cases yet, or they are invalid, which a run will report.
            if existing := next((case for case in cases if case.id == name), None):
                raise IdInUse(f"the id {name!r} is already used here; choose another", existing.place)

    def save(self, fixture: dict[str, Any]) -> str:
        """Write the fixture to a new file, and return its path for display."""
        file = self.folder / f"{fixture['id']}.json"
        with writing(file):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                # Claim the name first, so that nothing is overwritten.
                file.touch(exist_ok=False)
            except FileExistsError:
                raise IdInUse("already exists, and is never overwritten", Place(display_path(file))) from None
            try:
                file.write_text(_fixture_text(fixture), encoding="utf-8")
            except BaseException:
                file.unlink(missing_ok=True)
                raise
        return display_path(file)


def _fixture_text(fixture: dict[str, Any]) -> str:
    return json.dumps(fixture, indent=2, ensure_ascii=False) + "\n"


def _has_secret_key(value: Any) -> bool:
    if isinstance(value, dict):
        texts = {name: item for name, item in value.items() if isinstance(item, str)}
        if any(len(secret) >= MIN_SECRET_LENGTH for secret in secrets_in(texts, is_input=True)):
            return True
        value = list(value.values())
    return isinstance(value, list) and any(map(_has_secret_key, value))
