"""A SQLite table of made-up people, and the cards that a search of it gives."""

from __future__ import annotations

import itertools
import re
import sqlite3
from collections.abc import Mapping, Sequence

from dryrig.core.text import count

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


def open_contacts() -> sqlite3.Connection:
    """Return an in-memory database of contacts. `mutuals` is the number of contacts that one shares with the user."""
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.row_factory = sqlite3.Row
    database.execute("CREATE TABLE contacts (id, name, role, firm, sector, stage, city, mutuals)")
    first_names, surnames, cities = _FIRST_NAMES.split(), _SURNAMES.split(), list(_CITIES)
    for row, (role, sector, stage) in enumerate(itertools.product(_ROLES, _SECTORS, _STAGES)):
        # The lengths of the two lists are coprime, so no name repeats.
        name = f"{first_names[row % len(first_names)]} {surnames[row % len(surnames)]}"
        kind = {"investor": "Ventures", "journalist": "Gazette"}.get(role, "Labs")
        firm, city = f"{_FIRMS[row % len(_FIRMS)]} {kind}", cities[row % len(cities)]
        contact = (row + 1, name, role, firm, sector, stage, city, row * 5 % 7)
        database.execute("INSERT INTO contacts VALUES (?, ?, ?, ?, ?, ?, ?, ?)", contact)
    return database


def contact_cards(
    database: sqlite3.Connection, class_name: str, query: str, history: Sequence[str]
) -> list[dict[str, str]]:
    """Return a card for each of the best matches. A person or a company is found only by name."""
    criteria = {"sector": _SECTORS, "stage": _STAGES, "city": _CITIES}
    wanted = {column: _last_named(cues, [*history, query]) for column, cues in criteria.items()}
    condition = {
        "research_person": "instr(:query, lower(name))",
        "research_company": "instr(:query, lower(firm))",
        "find_warm_intros": "mutuals > 0",
    }.get(class_name, "role = coalesce(:role, role)")
    limit = _DEFAULT_COUNT.get(class_name, 5)
    if limit and (requested := re.search(r"(?i)\b(?:top|find|list|me|need) ([1-9][0-9]?) ", query)):
        limit = min(int(requested[1]), _MAX_ROWS)
    rows = database.execute(
        f"""SELECT * FROM contacts WHERE {condition}
            ORDER BY 4 * (sector IS :sector) + 2 * (stage IS :stage) + (city IS :city) DESC, mutuals DESC, id
            LIMIT :limit""",
        {**wanted, "query": query.lower(), "role": _ROLE_FOR_CLASS.get(class_name), "limit": limit},
    )
    return [
        {"name": row["name"], "firm": row["firm"], "why": _why(row, wanted), "source": f"contacts/{row['id']}"}
        for row in rows
    ]


def _last_named(cues: Mapping[str, str], texts: Sequence[str]) -> str | None:
    named = (name for text in reversed(texts) for name, cue in cues.items() if re.search(rf"(?i)\b(?:{cue})\b", text))
    return next(named, None)


def _why(contact: sqlite3.Row, wanted: Mapping[str, str | None]) -> str:
    template = "{name} is {article} {role} at {firm} in {city}, and works on {sector} at the {stage} stage."
    sentences = [template.format(**contact, article="an" if contact["role"][0] in "aeiou" else "a")]
    if fits := [column for column, value in wanted.items() if contact[column] == value]:
        sentences.append(f"That fits your {' and '.join(fits)}.")
    if misses := [value for column, value in wanted.items() if value and column not in fits]:
        sentences.append(f"It is no match for {' or '.join(misses)}.")
    if contact["mutuals"]:
        sentences.append(f"You have {count(contact['mutuals'], 'contact')} in common.")
    return " ".join(sentences)
