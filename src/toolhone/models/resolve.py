"""Whatever a user gives as a model, to a `Model`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from toolhone.models.protocol import Model, SetupError

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable

ModelLike: TypeAlias = "str | Model | Runnable[Any, Any]"


def resolve_model(
    model: ModelLike,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    timeout: float = 600.0,
    max_retries: int = 2,
    max_tokens: int | None = None,
    options: Mapping[str, Any] | None = None,
    defer_tools: bool = False,
) -> Model:
    """Make a model from `provider:name`. A `Model` or a LangChain chat model keeps its settings.

    Args:
        model: The providers are `openai` (Responses), `openai-chat`, `anthropic`, `gemini` and
            `ollama`. With `base_url`, a name without a provider means Chat Completions.
        base_url: Another server that speaks the provider's protocol.
        api_key: Replaces the provider's usual variable.
        timeout: Seconds to wait for a reply, or for the next piece of a streamed one.
        max_retries: Further attempts after a connection failure, a 429 or a 5xx.
        max_tokens: The longest reply.
        options: More fields for every request body, such as `{"temperature": 0}`.
        defer_tools: Under an agent with a search tool, let the provider load the tools that are
            found, to be called directly. Only for `anthropic` and `openai`.
    """
    if not isinstance(model, str):
        if defer_tools:
            raise SetupError(
                "defer_tools needs a model given as 'anthropic:NAME' or 'openai:NAME'."
            )
        return _adopt(model)
    from toolhone.models.providers import PROVIDERS, Settings, connect

    provider, _, name = model.strip().partition(":")
    if provider not in PROVIDERS and base_url:
        provider, name = "openai-chat", model.strip()
    if provider not in PROVIDERS or not name:
        raise SetupError(
            f"{model!r} is not a model. Write provider:name, such as 'openai:gpt-4.1-mini' or "
            f"'ollama:llama3.2'. The providers are {', '.join(PROVIDERS)}."
        )
    return connect(
        Settings(
            provider,
            name,
            base_url,
            api_key,
            timeout,
            max_retries,
            max_tokens,
            options or {},
            defer_tools,
        )
    )


def _adopt(model: Any) -> Model:
    if isinstance(model, Model):
        return model
    if hasattr(model, "ainvoke") and hasattr(model, "astream"):
        from toolhone.models.langchain_chat import LangChainChat

        return LangChainChat(model)
    raise TypeError(
        f"Expected 'provider:name', a LangChain chat model or an object with `name` and "
        f"`complete`, not {type(model).__name__}."
    )
