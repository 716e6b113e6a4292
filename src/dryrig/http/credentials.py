"""A credential that a provider issued goes only to that provider, or to an endpoint that the user paired it with."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote, urlsplit

import msgspec

from dryrig.config import Config
from dryrig.core.errors import InvalidInput
from dryrig.core.lazy_regex import lazy_pattern


class Provider(msgspec.Struct, frozen=True):
    """`pattern` finds the start of one of its credentials. A subdomain of one of `hosts` is its own too."""

    name: str
    pattern: str
    hosts: tuple[str, ...]

    def serves(self, url: str) -> bool:
        parts = urlsplit(url)
        host = (parts.hostname or "").removesuffix(".")
        is_plain = parts.scheme == "https" and parts.port in (None, 443) and re.fullmatch(r"[\w.:-]+", parts.netloc)
        return bool(is_plain) and any(host == own or host.endswith(f".{own}") for own in self.hosts)


PROVIDERS = (
    Provider("Anthropic", r"sk-ant-", ("api.anthropic.com",)),
    Provider("OpenRouter", r"sk-or-", ("openrouter.ai",)),
    # Gateways hand out short `sk-` keys of their own, and other providers ones of 32 hexadecimal digits.
    Provider("OpenAI", r"sk-(?:(?:proj|svcacct|admin|None)-|(?![0-9a-f]{32}\b)[A-Za-z0-9]{24})", ("api.openai.com",)),
    Provider("Google", r"AIza", ("generativelanguage.googleapis.com", "aiplatform.googleapis.com")),
    Provider("Groq", r"gsk_", ("api.groq.com",)),
    Provider("xAI", r"xai-", ("api.x.ai",)),
    Provider("Perplexity", r"pplx-", ("api.perplexity.ai",)),
    Provider("Fireworks", r"fw_", ("api.fireworks.ai",)),
    Provider("Cerebras", r"csk-", ("api.cerebras.ai",)),
    Provider("NVIDIA", r"nvapi-", ("api.nvidia.com",)),
    Provider("Hugging Face", r"hf_", ("huggingface.co",)),
    Provider("GitHub", r"gh[pousr]_|github_pat_", ("api.github.com", "models.github.ai", "api.githubcopilot.com")),
    Provider("Slack", r"xox[abprs]-", ("slack.com",)),
    Provider("Zep", r"z_1", ("api.getzep.com",)),
)
# One endpoint is written with `/v1`, without it, or with the whole path of a request.
_API_PATH = lazy_pattern(r"(?:/v1)?(?:/messages|/responses|/chat/completions)?/*\Z")


def issuer_of(text: str) -> Provider | None:
    """Who issued the credential in `text`, which may be a header's whole value."""
    return next((one for one in PROVIDERS if re.search(rf"(?<![\w-])(?:{one.pattern})[\w-]", text)), None)


def why_withheld(name: str, value: str, url: str, paired_with: Iterable[str | None]) -> str | None:
    """Why `value`, which the user knows as `name`, may not go to `url`. None if it may."""
    issuer = issuer_of(value)
    if issuer is None or issuer.serves(url) or any(base and _is_under(url, base) for base in paired_with):
        return None
    parts = urlsplit(url)
    where = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return f"{name} was not sent to {where}, since {issuer.name} issued it and it is not paired with that endpoint"


def refuse_unpaired(config: Config, settings: Mapping[str, object], url: str, configured_url: str | None) -> None:
    """For settings of one table, by name, that would be sent to `url` in place of that table's own."""
    origin = None
    # A service's other paths are its own too. The table's variables need not be set where its URL is replaced.
    with contextlib.suppress(ValueError, InvalidInput):
        origin = urlsplit(config.expand(configured_url or ""))._replace(path="").geturl()
    for name, value in settings.items():
        text, why = config.expand(json.dumps(value, default=str)), None
        # A URL that cannot be read is refused later, with its own message.
        with contextlib.suppress(ValueError):
            why = why_withheld(f"the key in {name}", text, config.expand(url).strip(), [origin])
        if why:
            raise InvalidInput(f'{why}. To pair them, give the URL in the same table, such as url = "${{MY_URL}}"')


def _is_under(url: str, base: str) -> bool:
    """The path counts too, since one gateway may serve many accounts."""
    try:
        (origin, steps), (base_origin, base_steps) = _address(url), _address(base)
    except ValueError:
        return False
    return origin == base_origin and steps[: len(base_steps)] == base_steps and ".." not in steps


def _address(url: str) -> tuple[tuple[str, str | None, int], list[str]]:
    parts = urlsplit(url.strip())
    port = parts.port or (443 if parts.scheme == "https" else 80)
    path = unquote(_API_PATH.sub("", parts.path, count=1))
    return (parts.scheme, parts.hostname, port), [step for step in path.split("/") if step]
