"""The text of an answer. A real pipeline would call a model, but this one fills in templates."""

from __future__ import annotations

from collections.abc import Sequence

from dryrig.core.text import count, shorten
from dryrig.demo.pipeline.contacts import Contact, Criteria


def why(contact: Contact, criteria: Criteria) -> str:
    """Return a card's explanation of why a contact fits."""
    article = "an" if contact.role[0] in "aeiou" else "a"
    sentences = [
        f"{contact.name} is {article} {contact.role} at {contact.firm} in {contact.city}, "
        f"and works on {contact.sector} at the {contact.stage} stage."
    ]
    wanted = {field: value for field, value in criteria._asdict().items() if value}
    if fits := [field for field, value in wanted.items() if getattr(contact, field) == value]:
        sentences.append(f"That fits your {' and '.join(fits)}.")
    if misses := [value for field, value in wanted.items() if field not in fits]:
        sentences.append(f"It is no match for {' or '.join(misses)}.")
    if contact.mutuals:
        sentences.append(f"You have {count(contact.mutuals, 'contact')} in common.")
    return " ".join(sentences)


def opening(class_name: str, rows: Sequence[Contact], history: Sequence[str]) -> str:
    """Return the text that comes before the cards."""
    if class_name == "summarize_meeting":
        if not history:
            return "I have no notes from that meeting. Paste them here and ask again."
        return "From your notes:\n" + "\n".join(f"- {shorten(note, 100)}" for note in history[-5:])
    if not rows:
        return "I found nobody who fits."
    if class_name == "plan_outcome":
        return "Name the result you want and a date for it. These people can help you work back from there:\n"
    return f"I found {count(len(rows), 'contact')}.\nBest fit first:\n"
