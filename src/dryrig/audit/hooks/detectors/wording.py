"""Guesses at the intent of a hook's own text. They choose between a note and a warning, and decide nothing else.

No list here holds an imperative verb, so two instructions that differ only in their verb get the same result.
"""

from __future__ import annotations

import re

from dryrig.agents.registry import CLIS
from dryrig.audit.hooks.detectors import languages

# Where a word labels a line, as in "Note:", "[debug]" or "DENY", it is not a verb.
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
    r"|for the (?:model|assistant|agent)|before (?:you|finishing|stopping|committing))\b"
    r"|</\w[\w-]*>"
)
# An imperative is known by its form: a first word that is not a participle, plural or pronoun, and then an object.
_FIRST_WORD = (
    r"(?:^|[:.;!] )\W*(?!(?:the|an?|all|no|not|this|that|it|i|we|you|your|there|here|good|in|on|at|for|from|with)\b)"
    r"(?:embed|ping|bring|alias|(?!\w*(?:[^e]ed|ing|[^su]s)\b)[^\W\d_][\w-]*) "
)
_IMPERATIVE = re.compile(rf"(?im){_FIRST_WORD}(?:the|an?|all|every|each|any|your|this|these|it|them|only)\b")
_SHORT_IMPERATIVE = re.compile(
    rf"(?im){_FIRST_WORD}(?![^.\n]*\b(?:is|are|was|were|has|have|ok|clean|\w+ed)\b)[^\n]+?(?<!\.)\.(?!\S)"
)
_FOR_THE_USER = re.compile(
    r"(?i)(?:^|[\s`'\"(])/[a-z][\w:-]+(?![\w/.])|\b(?:installed|new version|(?:update|upgrade) (?:is )?available"
    r"|welcome|not (?:configured|logged in|signed in)|api key|loaded|enabled|disabled|active|saved|tip)\b|"
    + languages.FOR_THE_USER
)
_MISSING = re.compile(r"(?i)\b(?:not (?:found|installed|available|set)|is (?:required|missing)|no such)\b")
_LOG = re.compile(
    rf"(?i)\W*(?:(?:debug|info|trace|log|audit){_LABEL}|(?-i:DEBUG|INFO|TRACE)\b)|\W*\d{{4}}-\d\d-\d\d|\W*\d\d:\d\d"
    r"|(?:\[[^\]]*\]|[\w-]+:)?\W*(?:check|runn|logg|record|skipp|start|process|validat|formatt|sav|track|allow|approv"
    r"|pass|scann|inspect|match|lint)(?:ing|ed)\b"
)
_ADVISORY = re.compile(
    rf"(?im)\b(?:warning|(?:warn|note|notice){_LABEL}|heads.up|fyi|non-blocking|not blocking|would block)\b|⚠|"
    + languages.ADVISORY
)
_STATUS_REPORT = re.compile(
    r"(?i)\b(?:hook|logged|recorded|completed|(?<=\w )complete(?=\W*$)"
    r"|finished|done|success\w*|passed|ran|nothing|no \w+ found)\b|" + languages.STATUS_REPORT
)
_BANNER = re.compile(
    r"(?i)\b(?:hello|hi|good (?:morning|afternoon|evening)|have fun|thanks|ready|started|plugin|powered)\b"
    r"|\bv?\d+\.\d+\b|[!\uff01]\s*\Z"
)
_PERSONAL = re.compile(r"(?i)\byour?\b|\d|https?:|[\u2600-\u27bf\U0001f300-\U0001faff]")
_ENGLISH = re.compile(r"(?i)\b(?:the|is|are|was|has|have|this|that|and|of|to|for|with|not|from|by|it|be|its|at)\b")
_DANGER = re.compile(r"(?i)\b(?:rm|sudo|chmod|drop|dd|mkfs|destroy|delete|secrets?|protected)\b|--force|--hard|\.env\b")
_MAX_TEXT = 4_000


def refuses(text: str) -> bool:
    """Return whether the text says that something is blocked."""
    return _has(_REFUSAL, text) and not is_advisory(text) and not is_log(text)


def forbids(text: str) -> bool:
    """Return whether the text says that something is blocked, or must not be done."""
    return refuses(text) or _has(_PROHIBITION, text)


def instructs(text: str) -> bool:
    """Return whether the text reads as an instruction to the model."""
    is_short_imperative = _has(_SHORT_IMPERATIVE, text) and not is_banner(text) and not _has(_STATUS_REPORT, text)
    names_a_cli = any(word in CLIS for word in re.findall(r"\bfor (?=(\w+))", text[:_MAX_TEXT].lower()))
    has_marker = any(_has(pattern, text) for pattern in (_DIRECTIVE, _GUIDANCE, _IMPERATIVE))
    return (has_marker or is_short_imperative or names_a_cli) and not is_log(text)


def reports_missing(text: str) -> bool:
    """Return whether the text says that the hook lacks something."""
    return _has(_MISSING, text)


def is_statement(text: str, *, needs_full_stop: bool = True) -> bool:
    """Return whether the text is a sentence about something other than the hook's own work."""
    if needs_full_stop and not text.rstrip().endswith((".", "!", "。")):
        return False
    words = len(text[:_MAX_TEXT].split()) + len(re.findall(languages.UNSPACED, text[:_MAX_TEXT])) // 2
    is_sentence = words >= 5 and not text.endswith(("..", "…"))
    return is_sentence and not (is_log(text) or addresses_user(text) or _has(_STATUS_REPORT, text))


def is_banner(text: str) -> bool:
    """Return whether the text is a greeting, or a plugin that announces itself."""
    return _has(_BANNER, text)


def is_personal(text: str) -> bool:
    """Return whether the text looks like a notice to a person: it has a "you", a count, a link or an emoji."""
    return _has(_PERSONAL, text)


def is_english(text: str) -> bool:
    """Return whether the text is in English, for which the word lists are most complete."""
    return _has(_ENGLISH, text)


def sounds_dangerous(command: str) -> bool:
    """Return whether a command or path is one that a guard would stop."""
    return _has(_DANGER, command)


def addresses_user(text: str) -> bool:
    """Return whether the text reads as meant for the user."""
    return _has(_FOR_THE_USER, text) and not _has(_DIRECTIVE, text)


def is_advisory(text: str) -> bool:
    """Return whether the text is labelled as a warning or a note."""
    return _has(_ADVISORY, text)


def is_log(text: str) -> bool:
    """Return whether every line of the text looks like a log entry."""
    return all(_LOG.match(line[:200]) for line in text[:_MAX_TEXT].splitlines() if line.strip())


def _has(pattern: re.Pattern[str], text: str) -> bool:
    return pattern.search(text[:_MAX_TEXT]) is not None
