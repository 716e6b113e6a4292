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
_USUAL_COUNT = {"research_topic": 3, "summarize_meeting": 0}
_MOST_ROWS = 20


class Contact(NamedTuple):
    id: int
    name: str
    role: str
    firm: str
    sector: str
    stage: str
    city: str
    mutuals: int


class Wish(NamedTuple):
    """What the user is after, where they have said so."""

    sector: str | None
    stage: str | None
    city: str | None


def read_wish(texts: Sequence[str]) -> Wish:
    """The last text to name a sector, a stage or a city decides it."""

    def latest(patterns: Mapping[str, str]) -> str | None:
        named = (
            name for text in reversed(texts) for name, cue in patterns.items() if re.search(rf"(?i)\b(?:{cue})\b", text)
        )
        return next(named, None)

    return Wish(latest(_SECTORS), latest(_STAGES), latest(_CITIES))


class Directory:
    def __init__(self) -> None:
        self._database = sqlite3.connect(":memory:")
        self._database.execute(f"CREATE TABLE contacts ({', '.join(Contact._fields)})")
        self._database.executemany("INSERT INTO contacts VALUES (?, ?, ?, ?, ?, ?, ?, ?)", _made_up_people())

    def close(self) -> None:
        self._database.close()

    def search(self, class_name: str, query: str, wish: Wish) -> list[Contact]:
        """The best fits first. A person or a company is found only by name."""
        condition = {
            "research_person": "instr(:query, lower(name))",
            "research_company": "instr(:query, lower(firm))",
            "find_warm_intros": "mutuals > 0",
        }.get(class_name, "role = coalesce(:role, role)")
        asked = re.search(r"(?i)\b(?:top|find|list|me|need) ([1-9][0-9]?) ", query)
        usual = _USUAL_COUNT.get(class_name, 5)
        rows = self._database.execute(
            f"""SELECT * FROM contacts WHERE {condition}
                ORDER BY 4 * (sector IS :sector) + 2 * (stage IS :stage) + (city IS :city) DESC, mutuals DESC, id
                LIMIT :count""",
            {
                **wish._asdict(),
                "query": query.lower(),
                "role": _ROLE_FOR_CLASS.get(class_name),
                "count": min(int(asked[1]), _MOST_ROWS) if asked and usual else usual,
            },
        )
        return [Contact(*row) for row in rows]


def _made_up_people() -> Iterator[Contact]:
    first_names, surnames, cities = _FIRST_NAMES.split(), _SURNAMES.split(), list(_CITIES)
    for row, (role, sector, stage) in enumerate(itertools.product(_ROLES, _SECTORS, _STAGES)):
        # The two lists have no common factor in their lengths, so no name comes twice.
        name = f"{first_names[row % len(first_names)]} {surnames[row % len(surnames)]}"
        kind = {"investor": "Ventures", "journalist": "Gazette"}.get(role, "Labs")
        firm = f"{_FIRMS[row % len(_FIRMS)]} {kind}"
        yield Contact(row + 1, name, role, firm, sector, stage, cities[row % len(cities)], row * 5 % 7)
