"""The bill of model calls as they are made, with the provider's prompt cache."""

from collections.abc import Sequence
from hashlib import blake2b

from toolhone.core import ToolSpec, rent
from toolhone.core.jsontext import to_text
from toolhone.execution.tracing.tracer import tokens_in
from toolhone.models import Message, Usage
from toolhone.usage.prices import LEAST_CACHED, Prices, Tokens

# What a provider wraps round each of these, in tokens.
TOOL_FRAME, MESSAGE_FRAME, CALL_FRAME, RESULT_FRAME = 6, 8, 24, 16


def definition_tokens(specs: Sequence[ToolSpec]) -> int:
    return rent(specs) + TOOL_FRAME * len(specs)


class Bill:
    """Prices one run of an eval, from an empty cache that never expires.

    The totals are the provider's. Which of them were cached is worked out from the prompts, since
    what a provider reports depends on what ran before and on how many calls ran at once.
    """

    def __init__(self, prices: Prices) -> None:
        self.prices = prices
        self.dollars = 0.0
        self.cached_tokens = 0
        self._sizes: dict[bytes, int] = {}

    def add(
        self,
        messages: Sequence[Message],
        tools: Sequence[ToolSpec],
        system: str | None,
        used: Usage,
    ) -> Tokens:
        """Count one model call. A cache is a prefix: tools, then system prompt, then messages."""
        prefix = blake2b(ascii([(t.name, t.description, t.input_schema) for t in tools]).encode())
        known = total = self._sizes.get(prefix.digest(), 0)
        if not total:
            total = self._sizes[prefix.digest()] = definition_tokens(tools)
        for text, frame in [(system or "", MESSAGE_FRAME * bool(system)), *map(_sent, messages)]:
            prefix.update(ascii(text).encode())
            if (key := prefix.digest()) in self._sizes:
                known = total = self._sizes[key]
            else:
                total = self._sizes[key] = total + frame + tokens_in(text)
        prompt = used.input_tokens or total
        read = round(prompt * known / total) if total else 0
        read = read if read >= LEAST_CACHED else 0
        written = prompt - read if prompt >= LEAST_CACHED else 0
        tokens = Tokens(prompt, used.output_tokens, read, written)
        self.dollars += self.prices.of(tokens)
        self.cached_tokens += read
        return tokens


def _sent(message: Message) -> tuple[str, int]:
    texts = [message.text, *(f"{call.name} {to_text(call.arguments)}" for call in message.calls)]
    texts += (result.text for result in message.tool_results)
    frames = CALL_FRAME * len(message.calls) + RESULT_FRAME * len(message.tool_results)
    return "\n".join(texts), frames + MESSAGE_FRAME
