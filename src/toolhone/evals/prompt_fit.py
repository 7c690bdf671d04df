"""Whether a prompt fits a model, before it is sent and from what the server counted."""

from collections.abc import Sequence
from functools import lru_cache

from toolhone.core import ToolSpec, count_tokens, rent
from toolhone.models import ModelError, Reply

_MOST_TOOLS = {"openai-chat": 128, "gemini": 512}
_WINDOWS = [2**power for power in range(11, 21)]
_WINDOW_SLACK = 8
# No model's context is smaller, so a lower count says that the server does not really count.
_CREDIBLE_COUNT = 256
# Tokenizers differ, but none needs a quarter fewer tokens than o200k for the same words.
_TOKENIZER_MARGIN = 0.75
_REFUSALS = (
    "context length",
    "context window",
    "context size",
    "too long",
    "too many tokens",
    "too many tools",
    "maximum number of tokens",
)


class DoesNotFit(ModelError):
    """The prompt is beyond the model's limit on tools or on context."""


def check_limits(model: str, specs: Sequence[ToolSpec], text: str, context: int | None) -> None:
    most = _MOST_TOOLS.get(model.partition(":")[0])
    if most and len(specs) > most:
        raise DoesNotFit(f"{model} takes at most {most} tools, and this layout has {len(specs)}.")
    if context and (size := rent(specs) + count_tokens(text)) > context:
        raise DoesNotFit(f"The prompt has about {size:,} tokens, and the context {context:,}.")


def is_refusal_for_size(error: ModelError) -> bool:
    return error.status in (400, 413) and any(sign in str(error).lower() for sign in _REFUSALS)


def check_whole(
    model: str, specs: Sequence[ToolSpec], text: str, context: int | None, reply: Reply
) -> None:
    """Some servers shorten a long prompt in silence. Their token count gives it away."""
    counted, asked = reply.usage.input_tokens, count_tokens(text)
    words = asked + sum(map(_prose_tokens, specs))
    # Ollama sends the specs as JSON, so it cannot count fewer than they hold and lose nothing.
    stops_at_window = (
        model.startswith("ollama:")
        and counted < rent(specs) + asked
        and any(abs(counted - window) <= _WINDOW_SLACK for window in _WINDOWS)
    )
    if (
        reply.stop == "context_window"
        or stops_at_window
        or _CREDIBLE_COUNT <= counted < words * _TOKENIZER_MARGIN
        or (context and counted >= context - _WINDOW_SLACK)
    ):
        raise DoesNotFit(
            f"The server cut the prompt short: it read {counted:,} tokens of about "
            f"{rent(specs) + asked:,}. Raise the model's context size."
        )


@lru_cache(maxsize=8192)
def _prose_tokens(spec: ToolSpec) -> int:
    """The part of a spec that every provider shows, however it renders schemas."""
    parameters = (
        f"{name} {schema.get('description', '') if isinstance(schema, dict) else ''}"
        for name, schema in spec.parameters.items()
    )
    return count_tokens(" ".join([spec.name, spec.description, *parameters]))
