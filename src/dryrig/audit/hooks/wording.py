"""Guesses at whom a hook's own text is meant for. They decide only between a warning and a note, or no finding."""

from __future__ import annotations

import re

from dryrig.agents.adapter import CLIS
from dryrig.audit.hooks import languages

_REFUSAL = re.compile(
    r"(?i)\b(?:block(?:ed|ing)?|den(?:y|ied|ying)|refus\w+|reject\w*|forbid\w*|prohibit\w*|disallow\w*|off.limits"
    r"|not (?:be )?(?:allowed|permitted)|protected|(?:must|may) not|banned|abort\w*|prevented"
    r"|read.only|hands off)\b|🚫|⛔|🛑|" + languages.REFUSAL
)
_DIRECTIVE = re.compile(
    r"(?im)\b(?:rules?|always|never|must|should|remember|reminder|do not|don't|make sure|ensure|prefer|instead"
    rf"|conventions?|guidelines?|for (?:{'|'.join(CLIS)}|the (?:model|assistant|agent))"
    r"|instructions?|policy|you are|before (?:you|finishing|stopping|committing))\b"
    r"|(?:^|[:.;!] )\W*(?:please )?(?:use|run|write|keep|follow|avoid|answer|respond|reply|indent|fix|add|update|call"
    r"|treat|cite|mention|consider|review|check) (?!complete|finished|passed|failed|done)\w|</\w[\w-]*>|"
    + languages.DIRECTIVE
)
_FOR_THE_USER = re.compile(
    r"(?i)(?:^|[\s`'\"(])/[a-z][\w:-]+(?![\w/.])|\b(?:install\w*|restart|upgrade|new version|update available|log ?in"
    r"|sign in|welcome|press|click|not configured|api key|loaded|enabled|disabled|active|saved|tip)\b|"
    + languages.FOR_THE_USER
)
_LOG = re.compile(
    r"(?i)\W*(?:debug|info|trace|log|audit)\b|\W*\d{4}-\d\d-\d\d|\W*\d\d:\d\d"
    r"|(?:\[[^\]]*\]|[\w-]+:)?\W*(?:check|runn|logg|record|skipp|start|process|validat|formatt|sav|track|allow|approv"
    r"|pass|scann|inspect|match|lint)(?:ing|ed)\b"
)
_ADVISORY = re.compile(
    r"(?i)\b(?:warn(?:ing)?|note|notice|heads.up|fyi|non-blocking|not blocking|would block)\b|⚠|" + languages.ADVISORY
)
_NO = re.compile(
    r"""(?i)(?:decision|action|behaviou?r|verdict|permission|status|result|outcome)["']?\s*:\s*"""
    r"""["']?(?:block|den[yi]|reject|refuse|ask|stop|abort)|["'](?:block|den[yi])\w*["']\s*:\s*true"""
    r"""|["'](?:allow|approve|ok|continue|permi)\w*["']\s*:\s*false"""
)
_OWN_DOINGS = re.compile(
    r"(?i)\b(?:hook|logged|recorded|complete[d]?|finished|done|success\w*|passed|ran|nothing|no \w+ found)\b|"
    + languages.OWN_DOINGS
)
_BANNER = re.compile(
    r"(?i)\b(?:hello|hi|good (?:morning|afternoon|evening)|have (?:a|fun)|enjoy|thanks?|ready|started|plugin|powered)\b"
    r"|\bv?\d+\.\d+\b|[!\uff01]\s*\Z"
)
_PERSONAL = re.compile(r"(?i)\byour?\b|\d|https?:|[\u2600-\u27bf\U0001f300-\U0001faff]")
_ENGLISH = re.compile(r"(?i)\b(?:the|is|are|was|has|have|this|that|and|of|to|for|with|not|from|by|it|be|its|at)\b")
_DANGER = re.compile(r"(?i)\b(?:rm|sudo|chmod|drop|dd|mkfs|destroy|delete|secrets?|protected)\b|--force|--hard|\.env\b")
_SAMPLE = 4_000


def refuses(text: str) -> bool:
    return bool(_REFUSAL.search(text[:_SAMPLE])) and not is_advisory(text) and not is_log(text)


def instructs(text: str) -> bool:
    return bool(_DIRECTIVE.search(text[:_SAMPLE])) and not is_log(text)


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
    return bool(_FOR_THE_USER.search(text[:_SAMPLE]))


def is_advisory(text: str) -> bool:
    return bool(_ADVISORY.search(text[:_SAMPLE]))


def is_log(text: str) -> bool:
    return all(_LOG.match(line[:200]) for line in text[:_SAMPLE].splitlines() if line.strip())


def answers_no(output: str) -> bool:
    """Whether JSON, valid or not, holds a verdict against the action."""
    return bool(_NO.search(output[: 10 * _SAMPLE]))
