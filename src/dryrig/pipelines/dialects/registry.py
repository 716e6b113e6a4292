"""The registry of dialects."""

from __future__ import annotations

from dryrig.pipelines.dialects.ag_ui import AgUi
from dryrig.pipelines.dialects.anthropic import Anthropic
from dryrig.pipelines.dialects.openai import OpenAIChat, OpenAIResponses
from dryrig.pipelines.dialects.vercel import Vercel
from dryrig.pipelines.responses.dialect import Dialect

# Detection tries them in this order.
DIALECTS: tuple[type[Dialect], ...] = (OpenAIChat, OpenAIResponses, Anthropic, Vercel, AgUi)
