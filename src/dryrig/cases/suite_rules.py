"""The rules that the configuration applies to every fixture: `[pipeline.asserts]` and the ban list."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from dryrig.cases.asserts import CONDITIONS, CONTRAST_KEYS, SHAPE_KEY, parse_assert
from dryrig.cases.case import PYTHON_SOURCE, NamedCheck
from dryrig.checks.pipelines.fields import CARDS_PATH
from dryrig.checks.pipelines.phrases import compile_phrase
from dryrig.checks.pipelines.tone import read_phrases
from dryrig.config import Config
from dryrig.core.errors import InvalidInput, Place
from dryrig.core.typos import near_miss
from dryrig.files.documents import display_path, parse_toml, read_text
from dryrig.files.validation import as_json
from dryrig.pipelines.settings import remaps_of


class SuiteRules:
    """The parsed rules. All are validated, even those that every fixture overrides."""

    def __init__(self, config: Config) -> None:
        self._config, settings = config, config.settings.pipeline
        with self._errors_at("fields"):
            prefix = f"{CARDS_PATH}."
            self._templates = [key.removeprefix(prefix) for key in remaps_of(settings) if key.startswith(prefix)]
        self._templates += filter(None, [settings.result_template])
        for phrase in settings.tone.banned:
            with self._errors_at("tone", "banned"):
                compile_phrase(phrase)
        from_files = (phrase for file in settings.tone.files for phrase in read_phrases(config.resolve(file)))
        self.banned = (*settings.tone.banned, *from_files)
        # None stands for an assert that is switched off.
        self.asserts: dict[str, NamedCheck | None] = {}
        for key, value in flattened(settings.asserts):
            with self._errors_at("asserts", *key.split(".")):
                if key in CONTRAST_KEYS:
                    raise InvalidInput(f"{key} is about two fixtures, so it belongs in one of them")
                if key in self.asserts:
                    raise InvalidInput(f"{key} is given twice")
                self.asserts[key] = parse_assert(key, as_json(value, key), config.root)
                self.reject_misspelled_template(self.asserts[key])

    def reject_misspelled_template(self, named: NamedCheck | None) -> None:
        """Raise InvalidInput if a check's template is a typo for a configured one."""
        template = getattr(named.check, "template", None) if named else None
        if template and template not in self._templates and (meant := near_miss(template, self._templates)):
            raise InvalidInput(f"no template is configured as {template!r}; did you mean {meant!r}?")

    @contextlib.contextmanager
    def _errors_at(self, *steps: str) -> Iterator[None]:
        """Attribute the errors in a block to this key under `[pipeline]`."""
        try:
            yield
        except InvalidInput as error:
            if error.place:
                raise
            raise InvalidInput(f"pipeline.{steps[0]}: {error.cause}", self._place(("pipeline", *steps))) from None

    def _place(self, steps: tuple[str, ...]) -> Place:
        """Return where a setting is in the configuration file, unless an argument of `replay` supplied it."""
        if file := self._config.file:
            document = parse_toml(read_text(file), display_path(file))
            start = ("tool", "dryrig") if file.name == "pyproject.toml" else ()
            table = document.data
            for step in (*start, *steps[:2]):
                table = table.get(step, {})
            if table and (steps[1] != "asserts" or table == self._config.settings.pipeline.asserts):
                return document.place((*start, *steps))
        return Place(PYTHON_SOURCE)


def flattened(table: Mapping[str, Any], start: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each assert with its dotted key. TOML reads a dotted key without quotes as nested tables."""
    for key, value in table.items():
        if isinstance(value, dict) and not SHAPE_KEY.fullmatch(start + key) and not _holds_conditions(value):
            yield from flattened(value, f"{start}{key}.")
        else:
            yield start + key, value


def _holds_conditions(table: Mapping[str, Any]) -> bool:
    """Return whether a table holds conditions, or typos for them, and not further steps of a path."""
    # `count_min` and `count_max` mean the same either way.
    conditions = [name for name in CONDITIONS if not name.startswith("count_")]
    return not table or any(key in conditions or near_miss(key, conditions) for key in table)
