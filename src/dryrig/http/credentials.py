"""The rule that a provider's key goes only to that provider, or to an endpoint that the user paired it with."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote, urlsplit

import msgspec

from dryrig.config import Config
from dryrig.core.errors import InvalidInput
from dryrig.http.urls import origin_of


class Provider(msgspec.Struct, frozen=True):
    """An issuer of keys. `pattern` matches the start of its keys, and `hosts` include their subdomains."""

    name: str
    pattern: str
    hosts: tuple[str, ...]

    def serves(self, url: str) -> bool:
        """Return whether `url` is one of this provider's own HTTPS endpoints."""
        parts = urlsplit(url)
        host = (parts.hostname or "").removesuffix(".")
        is_plain = parts.scheme == "https" and parts.port in (None, 443) and re.fullmatch(r"[\w.:-]+", parts.netloc)
        return bool(is_plain) and any(host == own or host.endswith(f".{own}") for own in self.hosts)


PROVIDERS = (
    Provider("Anthropic", r"sk-ant-", ("api.anthropic.com",)),
    Provider("OpenRouter", r"sk-or-", ("openrouter.ai",)),
    # This excludes the short `sk-` keys of gateways, and other providers' keys of 32 hexadecimal digits.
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
# The same endpoint may be written with `/v1`, without it, or with the whole path of a request.
_API_PATH = r"(?:/v1)?(?:/messages|/responses|/chat/completions)?/*\Z"


def issuer_of(text: str) -> Provider | None:
    """Return the provider that issued the key in `text`, which may be a whole header value."""
    for provider in PROVIDERS:
        if re.search(rf"(?<![\w-])(?:{provider.pattern})[\w-]", text):
            return provider
    return None


def why_withheld(name: str, value: str, url: str, paired_with: Iterable[str | None]) -> str | None:
    """Return why the key `value`, which the user knows as `name`, must not go to `url`, or None if it may."""
    issuer = issuer_of(value)
    if issuer is None or issuer.serves(url) or any(base and _is_under(url, base) for base in paired_with):
        return None
    parts = urlsplit(url)
    where = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return f"{name} was not sent to {where}, since {issuer.name} issued it and it is not paired with that endpoint"


def reject_unpaired_keys(config: Config, settings: Mapping[str, object], url: str, configured_url: str | None) -> None:
    """Raise InvalidInput if `settings`, written for `configured_url`, hold a key that must not go to `url`."""
    origin = None
    # Any path on the configured host is allowed. The variables of a URL that is overridden need not be set.
    with contextlib.suppress(ValueError, InvalidInput):
        origin = urlsplit(config.expand(configured_url or ""))._replace(path="").geturl()
    for name, value in settings.items():
        text, why = config.expand(json.dumps(value, default=str)), None
        # A malformed URL is rejected later, with its own message.
        with contextlib.suppress(ValueError):
            why = why_withheld(f"the key in {name}", text, config.expand(url).strip(), [origin])
        if why:
            raise InvalidInput(f'{why}. To pair them, give the URL in the same table, such as url = "${{MY_URL}}"')


def _is_under(url: str, base: str) -> bool:
    """Return whether `url` is `base` or lies below it. The path matters because a gateway may serve many accounts."""
    origin = origin_of(url.strip())
    if origin is None or origin != origin_of(base.strip()):
        return False
    segments, base_segments = _path_segments(url), _path_segments(base)
    return segments[: len(base_segments)] == base_segments and ".." not in segments


def _path_segments(url: str) -> list[str]:
    path = unquote(re.sub(_API_PATH, "", urlsplit(url.strip()).path, count=1))
    return [segment for segment in path.split("/") if segment]
