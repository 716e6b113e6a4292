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

from dryrig.cli.console import say
from dryrig.core.errors import InvalidInput, RunError
from dryrig.core.text import printable, shorten

if TYPE_CHECKING:
    from dryrig.web.capture import Draft


@click.command()
@click.argument("query")
@click.option("--url", metavar="URL", help="The pipeline to ask, in place of the configured one.")
@click.option("--id", "name", metavar="ID", help="The fixture's id and file name.  [default: CLASS_ and 8 hex digits]")
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder to write to.  [default: the project's fixtures]",
)
@click.option(
    "--seed", "seeds", multiple=True, metavar="TEXT", help="An earlier message of the user's. May be repeated."
)
@click.option("--input", "more", default="{}", metavar="JSON", help="Further keys of the fixture's input.")
@click.option("--no-cards", is_flag=True, help="The right answer to this query has no cards.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON document.")
def capture(
    query: str,
    url: str | None,
    name: str | None,
    output: Path | None,
    seeds: tuple[str, ...],
    more: str,
    no_cards: bool,
    as_json: bool,
) -> None:
    """Ask the pipeline, and write a fixture from its answer.

    The fixture's asserts are proposals, and it is tagged `unreviewed`. Nothing is overwritten. The exit status is 1 if
    the answer fails its own fixture, as one with no cards or a banned phrase does, and 3 if it was an error, in which
    case nothing is written.

    \b
    Example:
      dryrig capture "who leads early rounds in battery recycling?"
      dryrig capture "who else?" --seed "find me investors" --id follow_up_001
    """
    from dryrig.config import find_config
    from dryrig.core.event_loop import run_to_end
    from dryrig.files.documents import display_path, parse_json
    from dryrig.pipelines.turns import SEEDS
    from dryrig.web.capture import Capturer

    given = parse_json(more, "--input").data
    if not isinstance(given, dict) or "query" in given or (seeds and SEEDS in given):
        raise InvalidInput("--input is a JSON object, without the keys that QUERY and --seed give")
    if seeds:
        given[SEEDS] = [{"role": "user", "content": text} for text in seeds]
    capturer = Capturer(find_config(), url=url, folder=output)
    if name is not None:
        capturer.check_name(name)
    try:
        answer = run_to_end(capturer.ask({"query": query, **given}))
    except RunError as error:
        raise RunError(f"{error}\nAn error proposes nothing, so no fixture was written.") from None
    draft = capturer.draft(answer, name=name, no_cards=no_cards)
    file = display_path(capturer.save(draft))
    if as_json:
        click.echo(json.dumps({"format": 1, "file": file, **draft.as_document()}))
    else:
        say(map(printable, _lines(draft, file, with_url=bool(url))))
    sys.exit(0 if draft.result.outcome == "pass" else 1)


def _lines(draft: Draft, file: str, *, with_url: bool) -> Iterator[str]:
    from dryrig.reports.phrases import explanation
    from dryrig.runs.results import as_argument

    yield f"Wrote {file}, tagged unreviewed:"
    proposed = [
        *draft.fixture["asserts"].items(),
        *(row for one in draft.fixture.get("checks", ()) for row in one.items()),
    ]
    for key, value in proposed:
        yield f"  {shorten(key, 100)}: {shorten(json.dumps(value, ensure_ascii=False))}"
    for note in draft.notes:
        yield textwrap.fill(f"note: {note}", 80, subsequent_indent="      ")
    if draft.result.outcome != "pass":
        yield "\nThis answer fails its own fixture, which will fail until the pipeline is fixed:"
        yield explanation(draft.result, rerun="")
        if draft.fixture["asserts"].get("events.tpl.count_min"):
            yield "If no cards is right for this query, capture it with --no-cards."
    replay = shlex.join(["dryrig", "run", as_argument(file), *(["--url", "URL"] if with_url else [])])
    yield f"\nReview it, remove the tag, and replay it with:\n  {replay}"
