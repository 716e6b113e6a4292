"""`LiveModel`: a real model, as users pass it to runs and to rubrics."""

from __future__ import annotations

from dryrig.core.events import Grade
from dryrig.core.judge_access import ask_judge
from dryrig.llm.remote import RemoteModel


class LiveModel(RemoteModel):
    """A real model. Creating one is free; passing it to a run or a rubric costs money.

    All runs that share this object pause together after a 429 or 529, and stop together when the endpoint rejects the
    key or the account is out of credit.

    Args:
        name: The model's name, as the endpoint knows it.
        base_url: The endpoint. The default comes from the variable that the CLI itself would read.
        key: The API key. The default comes from the variables that the CLI itself would read. A key that a provider
            issued is sent only to that provider, or to `key_for`.
        key_for: The endpoint that `key` is paired with. The default is `base_url`.
        price: US dollars per million tokens, under `input` and `output`, and optionally `cache_read` and `cache_write`.
        prices: A price for each other model that the CLI may ask, such as a subagent's, by name.
        retries: How often a request is sent again after a 429 or an overload.
        max_retry_wait: The most seconds to wait in total before those retries.
        max_requests: The most requests in one run.
        max_cost: The most US dollars for all the runs that share this object.

    Attributes:
        spent: US dollars charged so far, including what is assumed for requests of unknown cost.

    Raises:
        InvalidInput: If an argument is invalid.
    """

    def __repr__(self) -> str:
        return f"LiveModel({self.name!r})"

    def grade(self, criterion: str, text: str) -> Grade:
        """Ask this model whether a text meets a criterion, as `checks.rubric` does. This costs money.

        Args:
            criterion: What the text must do.
            text: The text to grade.

        Returns:
            The grade. If the model gave no verdict, its `error` says why.
        """
        # The HTTP client is slow to import, and a scripted run does not need it.
        from dryrig.llm.judge import ask

        return ask_judge(lambda: ask(self, criterion, text)[0])
