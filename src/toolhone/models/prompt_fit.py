"""Whether a prompt fits a model, before it is sent and from what the server counted."""

import logging
from collections.abc import Sequence
from functools import lru_cache

from toolhone.core import ToolSpec, rent
from toolhone.core.jsontext import to_json
from toolhone.core.spec import count_tokens
from toolhone.models.protocol import Message, Model, ModelError, Reply

# These refuse a prompt that is too long, and never shorten it.
_NEVER_CUT = ("anthropic:", "openai:", "gemini:")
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


def check_tool_count(model: Model, specs: Sequence[ToolSpec]) -> None:
    most = getattr(model, "most_tools", None)
    if most and len(specs) > most:
        raise DoesNotFit(
            f"{model.name} takes at most {most} tools, and this layout has {len(specs)}."
        )


def check_context(specs: Sequence[ToolSpec], text: str, context: int | None) -> None:
    if context and (size := rent(specs) + count_tokens(text)) > context:
        raise DoesNotFit(f"The prompt has about {size:,} tokens, and the context {context:,}.")


def is_refusal_for_size(error: ModelError) -> bool:
    return error.status in (400, 413) and any(sign in str(error).lower() for sign in _REFUSALS)


def check_whole(
    model: str, specs: Sequence[ToolSpec], text: str, context: int | None, reply: Reply
) -> None:
    """Some servers shorten a long prompt in silence. Their token count gives it away."""
    if problem := _cut(model, specs, count_tokens(text), context, reply):
        raise DoesNotFit(problem)


class CutWatch:
    """Warns once if the server cuts a prompt of one run. Each message is counted only once."""

    def __init__(self, model: str, specs: Sequence[ToolSpec], system: str | None) -> None:
        self._model, self._specs = model, specs
        self._system = system or ""
        self._tokens = self._messages = 0
        self._silent = model.startswith(_NEVER_CUT)

    def check(self, messages: Sequence[Message], reply: Reply) -> None:
        """`messages` are those that `reply` answers."""
        if self._silent or reply.usage.input_tokens < _CREDIBLE_COUNT:
            return
        if not self._messages:
            self._tokens = count_tokens(self._system)
        self._tokens += sum(map(_message_tokens, messages[self._messages :]))
        self._messages = len(messages)
        if problem := _cut(self._model, self._specs, self._tokens, None, reply):
            self._silent = True
            logging.getLogger("toolhone").warning("%s: %s", self._model, problem)


def _message_tokens(message: Message) -> int:
    calls = (to_json(call.arguments) for call in message.calls)
    results = (result.text for result in message.tool_results)
    return count_tokens(" ".join([message.text, *calls, *results]))


def _cut(
    model: str, specs: Sequence[ToolSpec], asked: int, context: int | None, reply: Reply
) -> str | None:
    counted = reply.usage.input_tokens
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
        return (
            f"The server cut the prompt short: it read {counted:,} tokens of about "
            f"{rent(specs) + asked:,}. Raise the model's context size."
        )
    return None


@lru_cache(maxsize=8192)
def _prose_tokens(spec: ToolSpec) -> int:
    """The part of a spec that every provider shows, however it renders schemas."""
    parameters = (
        f"{name} {schema.get('description', '') if isinstance(schema, dict) else ''}"
        for name, schema in spec.parameters.items()
    )
    return count_tokens(" ".join([spec.name, spec.description, *parameters]))
