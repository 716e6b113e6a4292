"""The limit on how much of a hook's stdin a trace keeps."""

from dryrig.core.secrets.scanner import masked, secret_spans

MAX_STDIN_LENGTH = 100_000
# Text this far past a cut is searched too, since a secret may cross the cut or be named beyond it.
_MARGIN = 8000


def kept_stdin(text: str) -> str:
    """Return what a hook read, with the middle left out if it is over `MAX_STDIN_LENGTH` characters."""
    if len(text) <= MAX_STDIN_LENGTH:
        return text
    half = MAX_STDIN_LENGTH // 2
    head, tail = (masked(part, secret_spans(part)) for part in (text[: half + _MARGIN], text[-half - _MARGIN :]))
    return f"{head[:half]} ... [{len(text) - MAX_STDIN_LENGTH:,} characters left out] ... {tail[-half:]}"
