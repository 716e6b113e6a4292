"""A keyword classifier, which picks one of 14 classes from the query and the user's earlier messages."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

CATCH_ALL = "plan_outcome"

_PEOPLE = r"(?:people|someone|somebody|anyone|contacts?|friends?)"

# The cues for each class, by weight. A cue is a regular expression that must match whole words.
CUES: dict[str, dict[int, tuple[str, ...]]] = {
    "find_investors": {
        4: (
            r"investors?|vcs?|angels?|backers?|financiers?|family offices?|venture (?:firms?|funds?|capital\w*)",
            r"(?:who|that|which)(?: \w+){0,3} (?:invests?|investing|backs?|funds?|finances?)|funds",
            r"leads?(?: [\w-]+){0,3} (?:rounds?|seed|series [a-d])|(?:writes?|writing)(?: \S+){0,2} che(?:ck|que)s?",
        ),
        2: (
            r"rais(?:e|es|ing)|fundrais\w+|funding|capital|investments?|term sheets?|money",
            r"(?:pre-)?seed|series [a-d]",
        ),
    },
    "find_co-investors": {
        6: (
            r"co[- ]?invest\w*|co-lead\w*|syndicat\w+|invests? (?:alongside|with)|follow-on",
            r"(?:fill|join|close|round) (?:out |up )?(?:the rest of )?(?:the|our|this|my) (?:round|allocation)",
        ),
        4: (r"alongside|(?:already )?have a lead",),
    },
    "find_talent": {
        4: (
            r"hir(?:e|es|ing)|recruit\w*|candidates?|talent|headhunt\w*|open roles?|join (?:our|my) team",
            r"engineers?|developers?|designers?|scientists?|co-?founders?|c[tfom]o|(?:head|vp) of \w+|interns?",
        ),
        2: (r"senior|full-time|contractors?|managers?|salespe\w+|marketers?|jobs?",),
    },
    "find_customers": {
        4: (
            r"customers?|clients?|buyers?|prospects?|(?:sales|qualified|new) leads|early adopters?|design partners?",
            r"sell(?: \w+){0,3} to|(?:would|might|could|will|to|that) (?:buy|pay for|pilot|purchase)|needs? (?:our|my)",
        ),
        2: (r"sell(?:ing)?|sales|pilots?|procurement|accounts",),
    },
    "find_partners": {
        4: (r"(?<!design )partners?|partnerships?|partnering|resell\w*|distribut(?:ors?|e)|joint venture|team up",),
        2: (r"integrat\w+|alliances?|channel|suppliers?|manufacturers?|collaborat\w+|co-market\w*",),
    },
    "find_advisors": {
        4: (r"advis[eo]rs?|advisory|advise|mentors?|coach(?:es)?|experts?|board members?|consultants?",),
        2: (r"guidance|guide (?:us|me)|veterans?|has done (?:this|it) before|board",),
    },
    "find_journalists": {
        4: (
            r"journalists?|reporters?|editors?|bloggers?|columnists?|podcast(?:s|ers?)?|newsletters?|press",
            r"who (?:writes? about|covers?|reports? on)|(?:write|writes) (?:about|up) (?:us|our)",
        ),
        2: (r"media|coverage|publicity|pr|publications?|writers?|story|embargo",),
    },
    "find_event_attendees": {
        4: (
            r"attend(?:s|ees?|ing)?|guest list|speakers?|who(?:'s| is| will be| else is) (?:going|coming|at|speaking)",
        ),
        3: (r"conferences?|summit|expo|meetups?|demo day|trade show|events?",),
    },
    "find_warm_intros": {
        5: (
            r"intros?|introduc\w+|warm\w* (?:path|lead|way)s?|mutual\w*|connect (?:me|us)|put (?:me|us) in touch",
            rf"(?:who|{_PEOPLE})(?: do i know)?(?: \w+){{0,3}} knows?|who do (?:i|we) know|in (?:my|our) network",
        ),
        2: (r"referrals?|refer (?:me|us)|vouch|connections?|get in front of",),
    },
    "research_person": {
        3: (r"who is(?! (?:going|coming|at|speaking|the best|\w+ing)\b)|bio(?:graphy)?|career|her|his",),
        2: (r"background|track record|profile|person",),
    },
    "research_company": {
        3: (r"what does(?: \S+){1,3} (?:do|sell|make)|due diligence|competitors? of|business model|headcount",),
        1: (r"company|firm|startup|revenue|valuation|competitors?|acquired",),
    },
    "research_topic": {
        4: (r"trends?|state of|landscape|market (?:size|for|map)|explain|primer|how (?:does|do)(?: \S+){1,4} work",),
        2: (r"market|industry|sector|regulations?|overview|outlook|what (?:is|are)|latest|happening|how big",),
    },
    "summarize_meeting": {
        5: (r"action items|takeaways|transcript|minutes of|what did (?:we|they) (?:agree|decide|discuss|say)",),
        3: (r"summar\w+|recap|sum up|debrief|write up", r"meetings?|(?:the|my|our|\w+'s)(?: \w+)? call|notes|standup"),
    },
    CATCH_ALL: {
        3: (r"plan(?:s|ning)?|roadmap|strategy|next steps?|prioriti\w+|goals?|where(?: \w+){1,2} (?:start|begin)",),
        1: (r"how (?:do|should|can) (?:i|we)|what should (?:i|we)|help (?:me|us)|figure out|decide",),
    },
}


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)


# The catch-all class starts with this score, so that it wins when no other class has evidence.
_CATCH_ALL_SCORE = 1.5
# Later cues count for less: in "reporters who cover investors", the user wants reporters.
_LATER_CUE_SHARE = 0.5
_CUES = [(name, weight, _words(cue)) for name, table in CUES.items() for weight, cues in table.items() for cue in cues]
# A request to look something up. What follows it decides between the three research classes.
_LOOK_UP = _words(
    r"research|tell me (?:more )?about|look (?:up|into)|brief me on|what do (?:we|you) know about|dig into"
)
_COMPANY_WORDS = r"Inc|Ltd|LLC|GmbH|Corp|Co|Labs|Capital|Ventures|Systems|Works|Group|Health|Robotics|Bank|Energy"
# Queries that depend on what came before.
_WHO_ELSE = _words(r"who else|any(?:one|body) else|other people")
_MORE = _words(
    r"more|another|similar|same|again|others|like (?:that|those|these|them)|(?:what|how) about|who should (?:i|we)"
)
# A capitalised word after "in" or "by" is a place or a date, not a name.
_PROPER_NAME = re.compile(r"(?<!\bby)(?<!\bin) ([A-Z][a-zà-ÿ]+(?: [A-Z]\w+)*)")


class Classification(NamedTuple):
    """The best class, and the second best if it is nearly as good."""

    name: str
    confidence: float
    close_second: str | None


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
    is_person = len(name[1].split()) == 2 and not re.search(rf"\b(?:{_COMPANY_WORDS})$", name[1])
    return "research_person" if is_person else "research_company"


def _decide(scores: dict[str, float]) -> Classification:
    best, second = sorted(scores, key=scores.__getitem__, reverse=True)[:2]
    margin = scores[best] - scores[second]
    return Classification(best, round(0.99 - 0.49 * math.exp(-margin / 1.5), 2), second if margin < 1 else None)
