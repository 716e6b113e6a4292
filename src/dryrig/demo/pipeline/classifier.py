"""A keyword classifier, which picks one of 14 classes from the query and the user's earlier messages."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from dryrig.demo.pipeline.cues import CATCH_ALL, COMPANY_WORDS, CUES, LOOK_UP, MORE, WHO_ELSE

# The catch-all class starts with this score, so that it wins when no other class has evidence.
_CATCH_ALL_SCORE = 1.5
# Later cues count for less: in "reporters who cover investors", the user wants reporters.
_LATER_CUE_SHARE = 0.5


class Classification(NamedTuple):
    """The best class, and the second best if it is nearly as good."""

    name: str
    confidence: float
    close_second: str | None


def _whole_words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)


_CUES = [
    (name, weight, _whole_words(cue)) for name, table in CUES.items() for weight, cues in table.items() for cue in cues
]
_LOOK_UP, _WHO_ELSE, _MORE = _whole_words(LOOK_UP), _whole_words(WHO_ELSE), _whole_words(MORE)
# A capitalised word after "in" or "by" is a place or a date, not a name.
_PROPER_NAME = re.compile(r"(?<!\bby)(?<!\bin) ([A-Z][a-zà-ÿ]+(?: [A-Z]\w+)*)")
_COMPANY_WORD = re.compile(rf"\b(?:{COMPANY_WORDS})$")


def classify(query: str, history: Sequence[str] = ()) -> Classification:
    """Classify a query. `history` holds the user's earlier messages, oldest first."""
    scores = _scores(query)
    earlier_classes = (_decide(_scores(message)).name for message in reversed(history))
    if goal := next((name for name in earlier_classes if name != CATCH_ALL), None):
        is_self_contained = max(scores.values()) >= 4
        if _WHO_ELSE.search(query) and goal.startswith("find_") and not is_self_contained:
            scores["find_warm_intros"] += 5
        elif _MORE.search(query) and not is_self_contained:
            scores[goal] += 5
        else:
            scores[goal] += 0.5
    return _decide(scores)


def _scores(query: str) -> dict[str, float]:
    query = " ".join(query.replace("\u2019", "'").split())
    hits = [(match.start(), name, weight) for name, weight, cue in _CUES if (match := cue.search(query))]
    first = min((start for start, _, weight in hits if weight >= 3), default=len(query))
    leaders = {name for start, name, weight in hits if start == first and weight >= 3}
    scores = dict.fromkeys(CUES, 0.0) | {CATCH_ALL: _CATCH_ALL_SCORE}
    for _, name, weight in hits:
        scores[name] += weight * (1 if name in leaders or not leaders or weight >= 6 else _LATER_CUE_SHARE)
    subject = _subject_class(query)
    if (look_up := _LOOK_UP.search(query)) and (look_up.start() < first):
        scores[subject or "research_topic"] += 3
    elif subject and scores[subject]:
        scores[subject] += 2
    return scores


def _subject_class(query: str) -> str | None:
    if not (name := _PROPER_NAME.search(query)):
        return None
    is_person = len(name[1].split()) == 2 and not _COMPANY_WORD.search(name[1])
    return "research_person" if is_person else "research_company"


def _decide(scores: dict[str, float]) -> Classification:
    best, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    margin = scores[best] - scores[second]
    return Classification(best, round(0.99 - 0.49 * math.exp(-margin / 1.5), 2), second if margin < 1 else None)
