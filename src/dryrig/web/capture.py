"""From a query to a fixture file: asking the pipeline, drafting the fixture, and saving it."""

from __future__ import annotations

import contextlib
import json
import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from dryrig.cases.discovery import LOCK_NAME, find_cases
from dryrig.cases.fixtures import FixtureReader
from dryrig.config import Config
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.redaction import MIN_SECRET_LENGTH, Redactor, secrets_in
from dryrig.core.trace import Trace
from dryrig.files.documents import check_size, display_path, parse_json
from dryrig.files.storage import writing
from dryrig.history.fixture_folder import folder_for_new, never_run
from dryrig.pipelines.conversation import Conversation, replaying
from dryrig.pipelines.settings import pipeline_from
from dryrig.pipelines.turns import read_turn
from dryrig.runner.scoring import case_result
from dryrig.runner.trial import scored
from dryrig.runs.results import CaseResult
from dryrig.web.proposals import propose

UNREVIEWED = "unreviewed"

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


class Taken(InvalidInput):
    """A case already has this id, or a file this name."""


@dataclass(frozen=True)
class Answer:
    """`input` is as a fixture holds it. `mark` makes the fixture's id and thread its own."""

    input: dict[str, Any]
    trace: Trace
    mark: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Draft:
    """`result` is how the answer fares under the fixture that was made from it."""

    fixture: dict[str, Any]
    result: CaseResult
    notes: tuple[str, ...]
    # The answer as it may be shown.
    answer: dict[str, Any]

    def as_document(self) -> dict[str, Any]:
        return {
            "answer": self.answer,
            "fixture": self.fixture,
            "outcome": self.result.outcome,
            "checks": [{**msgspec.structs.asdict(check), "message": check.message} for check in self.result.checks],
            "notes": self.notes,
        }


class Capturer:
    """Making one checks the pipeline's configuration."""

    def __init__(self, config: Config, *, url: str | None = None, folder: Path | None = None) -> None:
        if not (url or config.settings.pipeline.url):
            raise InvalidInput("there is no pipeline to ask: pass --url, or set `url` under [pipeline] in dryrig.toml")
        self._config, self.pipeline = config, pipeline_from(config, url)
        self.folder = Path(os.path.abspath(folder)) if folder else folder_for_new(config)
        self.redactor = Redactor(self.pipeline.secrets, self.pipeline.credentials)

    async def ask(self, given: dict[str, Any]) -> Answer:
        """Makes the call that a replay would. Raises RunError if the answer is an error, or is not whole."""
        mark = os.urandom(4).hex()
        written = self._input(given, mark)
        turn = read_turn(written)
        self.pipeline.check_turn(turn)
        async with replaying(self.pipeline) as replayer, Conversation(replayer, [turn]) as conversation:
            trace = await conversation.ask(turn)
        return Answer(written, trace, mark, (*trace.notes, *replayer.leftovers))

    def _input(self, given: dict[str, Any], mark: str) -> dict[str, Any]:
        check_size(given, None)
        query = given.get("query")
        if not given or ("query" in given and not (isinstance(query, str) and query.strip())):
            raise InvalidInput("the query is empty, or is not text")
        if self.redactor.clean(given) != given or _names_a_secret(given):
            raise InvalidInput(
                "the input holds a secret or invalid text, which a fixture must not, so nothing was sent; "
                "give a key as ${NAME} in `headers` or `body` under [pipeline]"
            )
        written = {"query": None, "thread_id": f"captured-{mark}", "user_id": "harness-bot", **given}
        if isinstance(given.get("thread_id"), str) and self.pipeline.settings.isolate:
            # Fixtures with one thread_id are one conversation, and this answer had no earlier turns.
            written["thread_id"] = f"{given['thread_id']}-{mark}"
        optional = ("query", "thread_id", "user_id")
        return {key: value for key, value in written.items() if value is not None or key not in optional}

    def draft(self, answer: Answer, *, name: str | None = None, no_cards: bool = False) -> Draft:
        trace, masked = answer.trace, self.redactor.clean
        proposal = propose(trace, read_turn(answer.input), self.pipeline.settings, no_cards=no_cards)
        asserts = {key: value for key, value in proposal.asserts.items() if masked([key, value]) == [key, value]}
        checks = [check for check in proposal.checks if masked(check) == check]
        notes = [*proposal.notes, *answer.notes, *filter(None, [never_run(self.folder, self._config)])]
        if (asserts, checks) != (proposal.asserts, proposal.checks):
            notes.append("an assert is left out, because the answer has a secret where it would look")
        route = asserts.get("classification.class")
        stem = re.sub(r"[^A-Za-z0-9_-]+", "_", route or "").strip("_-")[:60] or "captured"
        fixture = {
            "id": name or f"{stem}_{answer.mark}",
            "description": f"Captured on {datetime.now(UTC):%Y-%m-%d}. Review the asserts, then remove the tag.",
            "tags": [UNREVIEWED],
            **({"class_expected": route} if route else {}),
            "input": answer.input,
            "asserts": asserts,
            **({"checks": checks} if checks else {}),
        }
        # Scored from the very text that is saved, by the reader that a run uses.
        document = parse_json(_text(fixture), f"{fixture['id']}.json")
        case = FixtureReader(lambda: self._config).read(document.data, self.folder, document, ())
        result = case_result(case, {case.id: [scored(case, 1, trace)]})
        return Draft(fixture, masked(result), masked(tuple(notes)), masked(_shown(trace)))

    def check_name(self, name: str) -> None:
        """Two cases with one id would stop every run."""
        if not _ID.fullmatch(name) or self.redactor.text(name) != name:
            raise InvalidInput("an id is a letter or digit, then up to 99 more of those, _, - and dots; and no secret")
        if (file := self.folder / f"{name}.json").name == LOCK_NAME:
            raise InvalidInput("this is the name of the lock, which no run reads as a fixture; choose another id")
        if os.path.lexists(file):
            raise Taken("already exists, and is never overwritten; choose another id", Place(display_path(file)))
        for paths in ([], [self.folder]):
            try:
                cases = find_cases(paths, self._config, lambda _: None)
            except InvalidInput:
                continue  # There are no cases yet, or a run already says what is wrong with them.
            if same := next((case for case in cases if case.id == name), None):
                raise Taken(f"the id {name!r} is already used here; choose another", same.place)

    def save(self, draft: Draft) -> Path:
        file = self.folder / f"{draft.fixture['id']}.json"
        with writing(file):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                stream = file.open("x", encoding="utf-8")
            except FileExistsError:
                raise Taken("already exists, and is never overwritten", Place(display_path(file))) from None
            try:
                with stream:
                    stream.write(_text(draft.fixture))
            except BaseException:
                with contextlib.suppress(OSError):
                    file.unlink()
                raise
        return file


def _shown(trace: Trace) -> dict[str, Any]:
    """Without the pieces of the stream, in which a secret could be split and so escape its mask."""
    return {
        "class": trace.route,
        "confidence": trace.fields["classification"].get("confidence") if trace.route else None,
        "text": trace.final_text,
        "cards": [{"template": card.template, "props": card.props} for card in trace.cards],
        "latency_ms": trace.duration_ms,
        "cost_usd": trace.usage.cost_usd,
    }


def _text(fixture: dict[str, Any]) -> str:
    return json.dumps(fixture, indent=2, ensure_ascii=False) + "\n"


def _names_a_secret(value: Any) -> bool:
    if isinstance(value, dict):
        texts = {name: item for name, item in value.items() if isinstance(item, str)}
        if any(len(secret) >= MIN_SECRET_LENGTH for secret in secrets_in(texts, is_input=True)):
            return True
        value = list(value.values())
    return isinstance(value, list) and any(map(_names_a_secret, value))
