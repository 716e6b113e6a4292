"""Guesses at the intent of a hook's own text. They choose between a note and a warning, and decide nothing else.

No list here holds an imperative verb, so two instructions that differ only in their verb get the same result.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from dryrig.agents.registry import CLIS

_MAX_TEXT = 4_000
# Scripts in which no space marks where a word starts or ends.
_UNSPACED = r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"


def _finder(pattern: str) -> Callable[[str], bool]:
    return lambda text: re.search(pattern, text[:_MAX_TEXT]) is not None


def _word_pattern(words: str) -> str:
    """Return a pattern for any of the words, in which `*` is any ending and `_` is a space."""
    unspaced = [word for word in words.split() if re.match(_UNSPACED, word)]
    spaced = [word.replace("_", " ").replace("*", r"\w*") for word in words.split() if word not in unspaced]
    return "|".join((rf"\b(?:{'|'.join(spaced)})\b", *unspaced))


# One line each: French; Spanish and Portuguese; German and Dutch; Italian, Polish and Turkish; Russian; East Asian.
_FOREIGN_REFUSAL = _word_pattern("""
    interdit* bloqué* refusé* non_autorisé* pas_autorisé* protégé*
    prohibid* proibid* bloquead* denegad* negad* rechazad* protegid* no_se_permite no_permitid* não_é_permitid*
    verboten blockiert gesperrt abgelehnt verweigert geschützt nicht_erlaubt verboden geblokkeerd niet_toegestaan
    vietat* bloccat* non_consentit* zabronion* zablokowan* yasak* engellendi
    запрещ* заблокирован* отклонен* нельзя
    禁止 拒否 ブロック 拒绝 拒絕 阻止 拦截 不允许 금지 차단 거부
""")
_FOREIGN_DIRECTIVE = _word_pattern("""
    toujours jamais dois doit devez règle* consigne* n'oublie*
    siempre nunca debes sempre regla* regra* asegúrate
    immer niemals nie musst müssen regel* altijd nooit
    devi regola* zawsze nigdy zasad* her_zaman asla
    всегда никогда долж* правил* обязательно
    必ず 常に ルール ください ないこと すること 必须 必須 务必 始终 总是
    不要 规则 规范 항상 반드시 규칙 마세요
""")
_FOREIGN_FOR_THE_USER = _word_pattern("""
    bienvenue chargé* activé* actif mise_à_jour
    bienvenid* bem-vind* instalad* cargad* carregad* activad* activo ativad* ativo
    willkommen geladen aktiv aktiviert gespeichert welkom
    benvenut* caricat* attiv[oa]* witaj hoş_geldin*
    пожаловать загружен* установлен* активен
    ようこそ 読み込み 有効 欢迎 已安装 已加载 已启用 환영 로드
""")
_FOREIGN_STATUS_REPORT = _word_pattern("""
    terminé* vérifié* enregistré* succès completad* terminad* concluíd* éxito sucesso fertig abgeschlossen erfolgreich
    geprüft voltooid completat* zakończon* tamamland* готово завершен* успешно 完了しました 成功 已完成 완료
""")
_FOREIGN_ADVISORY = _word_pattern("""
    avertissement advertencia aviso warnung hinweis waarschuwing avviso ostrzeżenie uyar* предупреждение 警告 경고
""")

# Where a word labels a line, as in "Note:", "[debug]" or "DENY", it is not a verb.
_LABEL = r"(?=\s*(?:[:\]!-]|$))"
_has_refusal = _finder(
    r"(?im)\b(?:block(?:ed|ing)|den(?:ied|ying)|refus(?:ed|ing)|reject(?:ed|ing)|forbidden|prohibited|disallowed"
    r"|off.limits|not (?:be )?(?:allowed|permitted)|protected|(?:must|may) not|banned|abort(?:ed|ing)|prevented"
    rf"|read.only|hands off|(?:block|deny|reject|abort){_LABEL}|(?-i:BLOCK|DENY))\b|🚫|⛔|🛑|{_FOREIGN_REFUSAL}"
)
_has_prohibition = _finder(r"(?i)\b(?:never|do not|don't|can(?:no|')t|dangerous)\b")
_has_directive = _finder(
    rf"(?im)\b(?:always|never|must|should|do not|don't|make sure|remember to|remember{_LABEL})\b|{_FOREIGN_DIRECTIVE}"
)
_has_guidance = _finder(
    r"(?i)\b(?:rules?|reminder|instead|conventions?|guidelines?|instructions?|policy|you are|please"
    r"|for the (?:model|assistant|agent)|before (?:you|finishing|stopping|committing))\b"
    r"|</\w[\w-]*>"
)
# An imperative is known by its form: a first word that is not a participle, plural or pronoun, and then an object.
_FIRST_WORD = (
    r"(?:^|[:.;!] )\W*(?!(?:the|an?|all|no|not|this|that|it|i|we|you|your|there|here|good|in|on|at|for|from|with)\b)"
    r"(?:embed|ping|bring|alias|(?!\w*(?:[^e]ed|ing|[^su]s)\b)[^\W\d_][\w-]*) "
)
_has_imperative = _finder(rf"(?im){_FIRST_WORD}(?:the|an?|all|every|each|any|your|this|these|it|them|only)\b")
_has_short_imperative = _finder(
    rf"(?im){_FIRST_WORD}(?![^.\n]*\b(?:is|are|was|were|has|have|ok|clean|\w+ed)\b)[^\n]+?(?<!\.)\.(?!\S)"
)
_has_user_notice = _finder(
    r"(?i)(?:^|[\s`'\"(])/[a-z][\w:-]+(?![\w/.])|\b(?:installed|new version|(?:update|upgrade) (?:is )?available"
    r"|welcome|not (?:configured|logged in|signed in)|api key|loaded|enabled|disabled|active|saved|tip)\b|"
    + _FOREIGN_FOR_THE_USER
)
reports_missing = _finder(r"(?i)\b(?:not (?:found|installed|available|set)|is (?:required|missing)|no such)\b")
_LOG = (
    rf"(?i)\W*(?:(?:debug|info|trace|log|audit){_LABEL}|(?-i:DEBUG|INFO|TRACE)\b)|\W*\d{{4}}-\d\d-\d\d|\W*\d\d:\d\d"
    r"|(?:\[[^\]]*\]|[\w-]+:)?\W*(?:check|runn|logg|record|skipp|start|process|validat|formatt|sav|track|allow|approv"
    r"|pass|scann|inspect|match|lint)(?:ing|ed)\b"
)
is_advisory = _finder(
    rf"(?im)\b(?:warning|(?:warn|note|notice){_LABEL}|heads.up|fyi|non-blocking|not blocking|would block)\b|⚠|"
    + _FOREIGN_ADVISORY
)
_has_status_report = _finder(
    r"(?i)\b(?:hook|logged|recorded|completed|(?<=\w )complete(?=\W*$)"
    r"|finished|done|success\w*|passed|ran|nothing|no \w+ found)\b|" + _FOREIGN_STATUS_REPORT
)
# A greeting, or a plugin that announces itself.
is_banner = _finder(
    r"(?i)\b(?:hello|hi|good (?:morning|afternoon|evening)|have fun|thanks|ready|started|plugin|powered)\b"
    r"|\bv?\d+\.\d+\b|[!\uff01]\s*\Z"
)
# A notice to a person has a "you", a count, a link or an emoji.
is_personal = _finder(r"(?i)\byour?\b|\d|https?:|[\u2600-\u27bf\U0001f300-\U0001faff]")
# The word lists are most complete for English.
is_english = _finder(r"(?i)\b(?:the|is|are|was|has|have|this|that|and|of|to|for|with|not|from|by|it|be|its|at)\b")
sounds_dangerous = _finder(
    r"(?i)\b(?:rm|sudo|chmod|drop|dd|mkfs|destroy|delete|secrets?|protected)\b|--force|--hard|\.env\b"
)


def refuses(text: str) -> bool:
    """Return whether the text says that something is blocked."""
    return _has_refusal(text) and not is_advisory(text) and not is_log(text)


def forbids(text: str) -> bool:
    """Return whether the text says that something is blocked, or must not be done."""
    return refuses(text) or _has_prohibition(text)


def instructs(text: str) -> bool:
    """Return whether the text reads as an instruction to the model."""
    is_short_imperative = _has_short_imperative(text) and not is_banner(text) and not _has_status_report(text)
    names_a_cli = any(word in CLIS for word in re.findall(r"\bfor (?=(\w+))", text[:_MAX_TEXT].lower()))
    has_marker = _has_directive(text) or _has_guidance(text) or _has_imperative(text)
    return (has_marker or is_short_imperative or names_a_cli) and not is_log(text)


def is_statement(text: str, *, needs_full_stop: bool = True) -> bool:
    """Return whether the text is a sentence about something other than the hook's own work."""
    if needs_full_stop and not text.rstrip().endswith((".", "!", "。")):
        return False
    words = len(text[:_MAX_TEXT].split()) + len(re.findall(_UNSPACED, text[:_MAX_TEXT])) // 2
    is_sentence = words >= 5 and not text.endswith(("..", "…"))
    return is_sentence and not (is_log(text) or addresses_user(text) or _has_status_report(text))


def addresses_user(text: str) -> bool:
    return _has_user_notice(text) and not _has_directive(text)


def is_log(text: str) -> bool:
    return all(re.match(_LOG, line[:200]) for line in text[:_MAX_TEXT].splitlines() if line.strip())
