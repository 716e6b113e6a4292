"""A SQLite table of made-up people, and the search over it."""

from __future__ import annotations

import itertools
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

_SECTORS = {
    "climate": r"climate|batter(?:y|ies)|solar|energy|carbon|recycling|grid",
    "health": r"health\w*|med(?:tech|ical)|biotech|clinics?|hospitals?|diagnostics",
    "fintech": r"fintech|payments?|bank(?:s|ing)?|insur\w+|lending",
    "developer tools": r"dev(?:eloper )?tools?|open[- ]source|databases?|infrastructure|backend",
    "AI": r"ai|machine learning|ml|llms?",
    "robotics": r"robot\w*|hardware|drones?|warehouses?",
    "education": r"education|edtech|schools?|tutoring",
    "food": r"food|farm\w*|agtech|agriculture|restaurants?",
}
_STAGES = {
    "seed": r"seed|early|angels?|first che(?:ck|que)s?",
    "Series A": r"series a",
    "growth": r"growth|series [b-d]",
}
_CITIES = {city: city for city in ("Berlin", "Lagos", "London", "New York", "Singapore")}
_ROLES = ("investor", "engineer", "buyer", "partnerships lead", "advisor", "journalist", "founder")
_FIRST_NAMES = "Ada Bo Cyra Dee Eli Femi Gus Hana Ivo Jun Kofi Lena Mateo Noor Otto Priya Quinn Rosa Sami Tove Zoë"
_SURNAMES = "Example Sample Placeholder Specimen Mockford Standin Madeup Testwell"
_FIRMS = ("Nonesuch", "Pretend", "Imaginary", "Figment", "Notreal", "Makebelieve", "Fictive", "Lorem", "Ipsum")

_ROLE_FOR_CLASS = {
    "find_investors": "investor",
    "find_co-investors": "investor",
    "find_talent": "engineer",
    "find_customers": "buyer",
    "find_partners": "partnerships lead",
    "find_advisors": "advisor",
    "find_journalists": "journalist",
    "research_topic": "advisor",
    "plan_outcome": "advisor",
}
_DEFAULT_COUNT = {"research_topic": 3, "summarize_meeting": 0}
_MAX_ROWS = 20


class Contact(NamedTuple):
    """A made-up person. `mutuals` is the number of contacts that they share with the user."""

    id: int
    name: str
    role: str
    firm: str
    sector: str
    stage: str
    city: str
    mutuals: int


class Criteria(NamedTuple):
    """What the user is looking for. A field is None if they have not said."""

    sector: str | None
    stage: str | None
    city: str | None


def read_criteria(texts: Sequence[str]) -> Criteria:
    """Return the sector, stage and city that the texts name most recently."""

    def latest(patterns: Mapping[str, str]) -> str | None:
        named = (
            name for text in reversed(texts) for name, cue in patterns.items() if re.search(rf"(?i)\b(?:{cue})\b", text)
        )
        return next(named, None)

    return Criteria(latest(_SECTORS), latest(_STAGES), latest(_CITIES))


class ContactDirectory:
    """An in-memory database of contacts."""

    def __init__(self) -> None:
        self._database = sqlite3.connect(":memory:")
        self._database.execute(f"CREATE TABLE contacts ({', '.join(Contact._fields)})")
        self._database.executemany("INSERT INTO contacts VALUES (?, ?, ?, ?, ?, ?, ?, ?)", _made_up_people())

    def close(self) -> None:
        self._database.close()

    def search(self, class_name: str, query: str, criteria: Criteria) -> list[Contact]:
        """Return the best matches first. A person or a company is found only by name."""
        condition = {
            "research_person": "instr(:query, lower(name))",
            "research_company": "instr(:query, lower(firm))",
            "find_warm_intros": "mutuals > 0",
        }.get(class_name, "role = coalesce(:role, role)")
        requested = re.search(r"(?i)\b(?:top|find|list|me|need) ([1-9][0-9]?) ", query)
        default = _DEFAULT_COUNT.get(class_name, 5)
        rows = self._database.execute(
            f"""SELECT * FROM contacts WHERE {condition}
                ORDER BY 4 * (sector IS :sector) + 2 * (stage IS :stage) + (city IS :city) DESC, mutuals DESC, id
                LIMIT :count""",
            {
                **criteria._asdict(),
                "query": query.lower(),
                "role": _ROLE_FOR_CLASS.get(class_name),
                "count": min(int(requested[1]), _MAX_ROWS) if requested and default else default,
            },
        )
        return [Contact(*row) for row in rows]


def _made_up_people() -> Iterator[Contact]:
    first_names, surnames, cities = _FIRST_NAMES.split(), _SURNAMES.split(), list(_CITIES)
    for row, (role, sector, stage) in enumerate(itertools.product(_ROLES, _SECTORS, _STAGES)):
        # The lengths of the two lists are coprime, so no name repeats.
        name = f"{first_names[row % len(first_names)]} {surnames[row % len(surnames)]}"
        kind = {"investor": "Ventures", "journalist": "Gazette"}.get(role, "Labs")
        firm = f"{_FIRMS[row % len(_FIRMS)]} {kind}"
        yield Contact(row + 1, name, role, firm, sector, stage, cities[row % len(cities)], row * 5 % 7)
