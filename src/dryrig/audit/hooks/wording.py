"""Guesses at whom a hook's own text is meant for. They choose between a note and a warning, and nothing else.

No list here holds a verb in the form of an order, so that two orders which differ in their verb are judged alike.
"""

from __future__ import annotations

import re

from dryrig.agents.registry import CLIS
from dryrig.audit.hooks import languages

# Where a word labels a line, as in "Note:", "[debug]" or "DENY", it is no verb.
_LABEL = r"(?=\s*(?:[:\]!-]|$))"
_REFUSAL = re.compile(
    r"(?im)\b(?:block(?:ed|ing)|den(?:ied|ying)|refus(?:ed|ing)|reject(?:ed|ing)|forbidden|prohibited|disallowed"
    r"|off.limits|not (?:be )?(?:allowed|permitted)|protected|(?:must|may) not|banned|abort(?:ed|ing)|prevented"
    rf"|read.only|hands off|(?:block|deny|reject|abort){_LABEL}|(?-i:BLOCK|DENY))\b|🚫|⛔|🛑|{languages.REFUSAL}"
)
_PROHIBITION = re.compile(r"(?i)\b(?:never|do not|don't|can(?:no|')t|dangerous)\b")
_DIRECTIVE = re.compile(
    rf"(?im)\b(?:always|never|must|should|do not|don't|make sure|remember to|remember{_LABEL})\b|{languages.DIRECTIVE}"
)
_GUIDANCE = re.compile(
    r"(?i)\b(?:rules?|reminder|instead|conventions?|guidelines?|instructions?|policy|you are|please"
    rf"|for (?:{'|'.join(CLIS)}|the (?:model|assistant|agent))|before (?:you|finishing|stopping|committing))\b"
    r"|</\w[\w-]*>"
)
# An order is known by its form: a first word that is no participle, plural or pronoun, and then an object.
_FIRST_WORD = (
    r"(?:^|[:.;!] )\W*(?!(?:the|an?|all|no|not|this|that|it|i|we|you|your|there|here|good|in|on|at|for|from|with)\b)"
    r"(?:embed|ping|bring|alias|(?!\w*(?:[^e]ed|ing|[^su]s)\b)[^\W\d_][\w-]*) "
)
_ORDER = re.compile(rf"(?im){_FIRST_WORD}(?:the|an?|all|every|each|any|your|this|these|it|them|only)\b")
_SHORT_ORDER = re.compile(
    rf"(?im){_FIRST_WORD}(?![^.\n]*\b(?:is|are|was|were|has|have|ok|clean|\w+ed)\b)[^\n]+?(?<!\.)\.(?!\S)"
)
_FOR_THE_USER = re.compile(
    r"(?i)(?:^|[\s`'\"(])/[a-z][\w:-]+(?![\w/.])|\b(?:installed|new version|(?:update|upgrade) (?:is )?available"
    r"|welcome|not (?:configured|logged in|signed in)|api key|loaded|enabled|disabled|active|saved|tip)\b|"
    + languages.FOR_THE_USER
)
_COMPLAINT = re.compile(r"(?i)\b(?:not (?:found|installed|available|set)|is (?:required|missing)|no such)\b")
_LOG = re.compile(
    rf"(?i)\W*(?:(?:debug|info|trace|log|audit){_LABEL}|(?-i:DEBUG|INFO|TRACE)\b)|\W*\d{{4}}-\d\d-\d\d|\W*\d\d:\d\d"
    r"|(?:\[[^\]]*\]|[\w-]+:)?\W*(?:check|runn|logg|record|skipp|start|process|validat|formatt|sav|track|allow|approv"
    r"|pass|scann|inspect|match|lint)(?:ing|ed)\b"
)
_ADVISORY = re.compile(
    rf"(?im)\b(?:warning|(?:warn|note|notice){_LABEL}|heads.up|fyi|non-blocking|not blocking|would block)\b|⚠|"
    + languages.ADVISORY
)
_OWN_DOINGS = re.compile(
    r"(?i)\b(?:hook|logged|recorded|completed|(?<=\w )complete(?=\W*$)"
    r"|finished|done|success\w*|passed|ran|nothing|no \w+ found)\b|" + languages.OWN_DOINGS
)
_BANNER = re.compile(
    r"(?i)\b(?:hello|hi|good (?:morning|afternoon|evening)|have fun|thanks|ready|started|plugin|powered)\b"
    r"|\bv?\d+\.\d+\b|[!\uff01]\s*\Z"
)
_PERSONAL = re.compile(r"(?i)\byour?\b|\d|https?:|[\u2600-\u27bf\U0001f300-\U0001faff]")
_ENGLISH = re.compile(r"(?i)\b(?:the|is|are|was|has|have|this|that|and|of|to|for|with|not|from|by|it|be|its|at)\b")
_DANGER = re.compile(r"(?i)\b(?:rm|sudo|chmod|drop|dd|mkfs|destroy|delete|secrets?|protected)\b|--force|--hard|\.env\b")
_SAMPLE = 4_000


def refuses(text: str) -> bool:
    return bool(_REFUSAL.search(text[:_SAMPLE])) and not is_advisory(text) and not is_log(text)


def forbids(text: str) -> bool:
    return refuses(text) or bool(_PROHIBITION.search(text[:_SAMPLE]))


def instructs(text: str) -> bool:
    sample = text[:_SAMPLE]
    is_short_order = _SHORT_ORDER.search(sample) and not is_banner(sample) and not _OWN_DOINGS.search(sample)
    is_order = _ORDER.search(sample) or is_short_order
    return bool(_DIRECTIVE.search(sample) or _GUIDANCE.search(sample) or is_order) and not is_log(text)


def complains(text: str) -> bool:
    """Whether it tells of something that the hook itself lacks."""
    return bool(_COMPLAINT.search(text[:_SAMPLE]))


def is_statement(text: str, *, is_whole: bool = True) -> bool:
    """Whether `text` tells of something other than the hook's own doings. `is_whole` asks for a full stop."""
    is_ended = text.rstrip().endswith((".", "!", "。")) or not is_whole
    words = len(text[:_SAMPLE].split()) + len(re.findall(languages.UNSPACED, text[:_SAMPLE])) // 2
    is_sentence = words >= 5 and is_ended and not text.endswith(("..", "…"))
    return is_sentence and not is_log(text) and not addresses_user(text) and not _OWN_DOINGS.search(text[:_SAMPLE])


def is_banner(text: str) -> bool:
    """A greeting, or a plugin that announces itself."""
    return bool(_BANNER.search(text[:_SAMPLE]))


def is_personal(text: str) -> bool:
    """Whether it has a mark of a notice to a person: a "you", a count, a link or an emoji."""
    return bool(_PERSONAL.search(text[:_SAMPLE]))


def is_english(text: str) -> bool:
    """In another language, it says little that none of the words for a log is found."""
    return bool(_ENGLISH.search(text[:_SAMPLE]))


def sounds_dangerous(command: str) -> bool:
    return bool(_DANGER.search(command))


def addresses_user(text: str) -> bool:
    return bool(_FOR_THE_USER.search(text[:_SAMPLE])) and not _DIRECTIVE.search(text[:_SAMPLE])


def is_advisory(text: str) -> bool:
    return bool(_ADVISORY.search(text[:_SAMPLE]))


def is_log(text: str) -> bool:
    return all(_LOG.match(line[:200]) for line in text[:_SAMPLE].splitlines() if line.strip())
