"""Word lists for `wording`, in languages other than English. `*` matches any ending, and `_` is a space."""

from __future__ import annotations

# Scripts in which no space marks where a word starts or ends.
UNSPACED = r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
_FIRST_UNSPACED = "\u3040"


def _pattern(words: str) -> str:
    spaced = [word.replace("_", " ").replace("*", r"\w*") for word in words.split() if word < _FIRST_UNSPACED]
    return "|".join((rf"\b(?:{'|'.join(spaced)})\b", *(word for word in words.split() if word >= _FIRST_UNSPACED)))


# One line each: French; Spanish and Portuguese; German and Dutch; Italian, Polish and Turkish; Russian; East Asian.
REFUSAL = _pattern("""
    interdit* bloqué* refusé* non_autorisé* pas_autorisé* protégé*
    prohibid* proibid* bloquead* denegad* negad* rechazad* protegid* no_se_permite no_permitid* não_é_permitid*
    verboten blockiert gesperrt abgelehnt verweigert geschützt nicht_erlaubt verboden geblokkeerd niet_toegestaan
    vietat* bloccat* non_consentit* zabronion* zablokowan* yasak* engellendi
    запрещ* заблокирован* отклонен* нельзя
    禁止 拒否 ブロック 拒绝 拒絕 阻止 拦截 不允许 금지 차단 거부
""")
DIRECTIVE = _pattern("""
    toujours jamais dois doit devez règle* consigne* n'oublie*
    siempre nunca debes sempre regla* regra* asegúrate
    immer niemals nie musst müssen regel* altijd nooit
    devi regola* zawsze nigdy zasad* her_zaman asla
    всегда никогда долж* правил* обязательно
    必ず 常に ルール ください ないこと すること 必须 必須 务必 始终 总是
    不要 规则 规范 항상 반드시 규칙 마세요
""")
FOR_THE_USER = _pattern("""
    bienvenue chargé* activé* actif mise_à_jour
    bienvenid* bem-vind* instalad* cargad* carregad* activad* activo ativad* ativo
    willkommen geladen aktiv aktiviert gespeichert welkom
    benvenut* caricat* attiv[oa]* witaj hoş_geldin*
    пожаловать загружен* установлен* активен
    ようこそ 読み込み 有効 欢迎 已安装 已加载 已启用 환영 로드
""")
STATUS_REPORT = _pattern("""
    terminé* vérifié* enregistré* succès completad* terminad* concluíd* éxito sucesso fertig abgeschlossen erfolgreich
    geprüft voltooid completat* zakończon* tamamland* готово завершен* успешно 完了しました 成功 已完成 완료
""")
ADVISORY = _pattern("""
    avertissement advertencia aviso warnung hinweis waarschuwing avviso ostrzeżenie uyar* предупреждение 警告 경고
""")
