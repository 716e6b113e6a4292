"""`dryrig capture`."""

from __future__ import annotations

import json
import shlex
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dryrig.cli.common_options import capture_options, json_option
from dryrig.cli.console import echo
from dryrig.core.errors import InvalidInput, RunError
from dryrig.core.text import printable, shorten

if TYPE_CHECKING:
    from dryrig.web.capture import FixtureDraft


@click.command()
@click.argument("query")
@capture_options
@click.option("--id", "name", metavar="ID", help="An unused id and file name.  [default: the class and 8 hex digits]")
@click.option("--seed", "seeds", multiple=True, metavar="TEXT", help="Add an earlier user message. May be repeated.")
@click.option(
    "--input",
    "input_json",
    default="{}",
    metavar="JSON",
    help="Add keys to the fixture's input. thread_id and user_id are generated unless set here; null leaves one out.",
)
@click.option("--no-cards", is_flag=True, help="Assert that the answer has no cards.")
@json_option
def capture(
    query: str,
    url: str | None,
    name: str | None,
    output: Path | None,
    seeds: tuple[str, ...],
    input_json: str,
    no_cards: bool,
    as_json: bool,
) -> None:
    """Send a query to the pipeline, and write a fixture from the answer.

    The fixture's asserts are proposals, so it is tagged `unreviewed`. No file is overwritten, and an input that holds a
    known secret is not sent.

    \b
    Example:
      dryrig capture "who leads early rounds in battery recycling?"
      dryrig capture "who else?" --seed "find me investors" --id follow_up_001

    \b
    Exit status:
      0  the answer passes its fixture
      1  the fixture was written, but the answer fails it
      2  bad usage or an invalid input; nothing was sent
      3  the pipeline returned an error; nothing was written
    """
    from dryrig.config import find_config
    from dryrig.core.event_loop import run_coroutine
    from dryrig.files.documents import parse_json
    from dryrig.pipelines.turns import SEEDS
    from dryrig.web.capture import Capturer

    fields = parse_json(input_json, "--input").data
    if not isinstance(fields, dict) or "query" in fields or (seeds and SEEDS in fields):
        raise InvalidInput("--input must be a JSON object, without the keys that QUERY and --seed set")
    if seeds:
        fields[SEEDS] = [{"role": "user", "content": text} for text in seeds]
    capturer = Capturer(find_config(), url=url, folder=output)
    if name is not None:
        capturer.check_id(name)
    try:
        answer = run_coroutine(capturer.send({"query": query, **fields}))
    except RunError as error:
        raise RunError(f"{error}\nAsserts cannot be proposed from an error, so no fixture was written.") from None
    draft = capturer.draft(answer, name=name, no_cards=no_cards)
    file = capturer.save(draft.document["fixture"])
    if as_json:
        click.echo(json.dumps({"file": file, **draft.document}))
    else:
        echo(map(printable, _report_lines(draft, file, needs_url=bool(url))))
    sys.exit(0 if draft.result.outcome == "pass" else 1)


def _report_lines(draft: FixtureDraft, file: str, *, needs_url: bool) -> Iterator[str]:
    from dryrig.reports.phrases import explanation
    from dryrig.runs.results import as_argument

    fixture = draft.document["fixture"]
    yield f"Wrote {file}, tagged unreviewed:"
    for proposals in (fixture["asserts"], *fixture.get("checks", ())):
        for key, value in proposals.items():
            yield f"  {shorten(key, 100)}: {shorten(json.dumps(value, ensure_ascii=False))}"
    for note in draft.document["notes"]:
        yield textwrap.fill(f"note: {note}", 80, subsequent_indent="      ")
    if draft.result.outcome != "pass":
        yield "\nThis answer fails its own fixture, which will fail until the pipeline is fixed:"
        yield explanation(draft.result, rerun="")
        if fixture["asserts"].get("events.tpl.count_min"):
            yield "If this query should return no cards, capture it with --no-cards."
    command = ["dryrig", "run", as_argument(file)]
    if needs_url:
        command += ["--url", "URL"]
    yield f"\nReview it, remove the tag, and replay it with:\n  {shlex.join(command)}"
