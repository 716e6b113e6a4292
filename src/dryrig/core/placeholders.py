"""Placeholders such as `{cwd}` in a test's text. With doubled braces, `{{cwd}}` is the text `{cwd}` itself."""


def fill_placeholder(text: str, name: str, value: str) -> str:
    """Return `text` with `value` for each `{name}`."""
    placeholder = f"{{{name}}}"
    if placeholder not in text:
        return text
    return placeholder.join(part.replace(placeholder, value) for part in text.split(f"{{{placeholder}}}"))


def escape_placeholder(text: str, name: str) -> str:
    """Return the text that `fill_placeholder` turns into `text`."""
    return text.replace(f"{{{name}}}", f"{{{{{name}}}}}")
