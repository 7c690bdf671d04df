"""Messages and token counts, as each provider, LangChain or OpenTelemetry writes them."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from toolhone.core.jsontext import Json, to_text
from toolhone.usage.prices import Tokens

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_WRAPPERS = ("messages", "contents", "choices", "generations", "message", "output", "input")
_NOT_SPOKEN = ("thinking", "redacted_thinking", "reasoning")
_CALLS = ("tool_use", "tool_call", "function_call", "custom_tool_call", "tool_search_call")
_RESULTS = ("tool_result", "tool_call_response", "function_call_output", "custom_tool_call_output")


class Call(NamedTuple):
    id: str
    name: str
    arguments: Json | None


class Result(NamedTuple):
    id: str
    text: str
    failed: bool | None = None
    """None where the format cannot say."""
    name: str = ""
    found: Sequence[str] | None = None
    """The tools that a host's own search loaded."""


class Said(NamedTuple):
    role: str
    text: str = ""
    calls: Sequence[Call] = ()
    results: Sequence[Result] = ()
    used: Tokens | None = None
    model: object = None


def parsed(value: Any) -> Any:
    """What is in a JSON text, however many times it was encoded. Any other value as it is."""
    while isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            break
    return value


def arguments_in(value: Any) -> Json | None:
    value = parsed(value)
    return value if isinstance(value, dict) else None if value is None else {"input": value}


def text_in(content: Any) -> str:
    """Of a text or a list of blocks. Other data is given as JSON, as a model would read it."""
    if isinstance(content, list) and all(map(_is_block, content)):
        spoken = (each for each in content if each.get("type") not in _NOT_SPOKEN)
        texts = (each.get("text", each.get("content")) for each in spoken if "thought" not in each)
        return "\n".join(text for text in texts if isinstance(text, str) and text)
    return "" if content is None else to_text(content)


def _is_block(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    kinds = ("text", "image", "image_url", "document", "resource", "audio", "file", *_NOT_SPOKEN)
    kind = str(value.get("type")).removeprefix("input_").removeprefix("output_")
    return kind in kinds or kind == "tool_reference" or value.keys() <= {"text", "thought"}


def said_in(value: Any) -> Iterator[Said]:
    """The messages in a request, a response, a list of them or one."""
    value = parsed(value)
    if isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES:
            yield Said(_ROLES[value[0]], text_in(value[1]))
        else:
            yield from (said for each in value for said in said_in(each))
    elif isinstance(value, dict):
        if said := _message(value):
            yield said
            return
        for key in ("system", "instructions"):
            if value.get(key) and "output" not in value:
                yield Said("system", text_in(value[key]))
        inner = next((value[key] for key in _WRAPPERS if value.get(key)), None)
        if isinstance(inner, str) and inner is value.get("input"):
            yield Said("user", str(inner))
        else:
            yield from said_in(inner)


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if value.get("type") in ("function_call", "function_call_output"):
        return True
    value = _out_of_envelope(value)
    has_role = "role" in value or value.get("type") in ("human", "ai", "tool", "system")
    return has_role and not value.keys().isdisjoint(("content", "tool_calls", "parts"))


def _out_of_envelope(value: Json) -> Json:
    """LangChain's `dumpd` and `messages_to_dict` each put a message in one."""
    if not isinstance(inner := value.get("kwargs") or value.get("data"), dict):
        return value
    named = value["id"][-1:] if isinstance(value.get("id"), list) else [value.get("type")]
    role = "".join(map(str, named)).partition("Message")[0].lower()
    return {"role": role} | inner if role in _ROLES else inner


def _message(value: Json) -> Said | None:
    kind = value.get("type")
    if kind in _CALLS:
        return Said("assistant", calls=[_call(value)])
    if kind in _RESULTS or kind == "tool_search_output":
        return Said("tool", results=[_result(value)])
    value = _out_of_envelope(value)
    role = _ROLES.get(str(value.get("role"))) or _ROLES.get(str(value.get("type")))
    if role is None:
        return None
    content = value.get("content", value.get("parts"))
    blocks = content if isinstance(content, list) else []
    blocks = [{"text": each} if isinstance(each, str) else each for each in blocks]
    results = [_result(b) for b in blocks if b.get("type") in _RESULTS or "functionResponse" in b]
    if role == "tool":
        return Said(role, results=results or [_result(value)])
    uses = [each for each in blocks if each.get("type") in _CALLS or "functionCall" in each]
    calls = list(map(_call, value.get("tool_calls") or uses))
    text = content if isinstance(content, str) else text_in(list(filter(_is_block, blocks)))
    model = _first(value.get("response_metadata") or {}, "model_name", "model")
    return Said(role, text, calls, results, tokens_of(value.get("usage_metadata")), model)


def _first(value: Json, *keys: str) -> Any:
    return next((value[key] for key in keys if value.get(key) is not None), None)


def _call(value: Json) -> Call:
    own = _first(value, "function", "functionCall") or value
    name = "tool_search" if value.get("type") == "tool_search_call" else own["name"]
    name = f"{value['namespace'].rstrip('_')}__{name}" if value.get("namespace") else name
    arguments = arguments_in(_first(own, "arguments", "args", "input"))
    return Call(str(_first(value, "call_id", "id") or own.get("id") or ""), str(name), arguments)


def _result(value: Json) -> Result:
    value = value.get("functionResponse") or value
    content = _first(value, "content", "output", "response", "result", "tools")
    failed = value.get("is_error", True if value.get("status") == "error" else None)
    if value.get("type") == "tool_result":
        failed = bool(failed)
    found = None
    if value.get("type") == "tool_search_output":
        groups = [(each["name"], each["tools"]) for each in content if "tools" in each]
        found = [each["name"] for each in content if "tools" not in each]
        found += [f"{name.rstrip('_')}__{each['name']}" for name, own in groups for each in own]
    elif isinstance(content, list):
        references = (each for each in content if _is_block(each) and "tool_name" in each)
        found = [each["tool_name"] for each in references] or None
    call = _first(value, "tool_use_id", "tool_call_id", "call_id", "id") or ""
    return Result(str(call), text_in(content), failed, str(value.get("name") or ""), found)


def result_in(value: Any) -> Result:
    """What a tool gave, which a tracer may have recorded inside its framework's message."""
    data = parsed(value)
    if isinstance(data, dict) and data.keys() == {"output"}:
        return result_in(data["output"])
    message = (_first(data, "kwargs", "data") or data) if isinstance(data, dict) else None
    if isinstance(message, dict) and "tool_call_id" in message:
        return _result(message)
    return Result("", text_in(data if isinstance(data, str) else value))


def tokens_of(usage: Any) -> Tokens | None:
    """Anthropic's counts leave the cache out of the input, and the others' include it."""
    if not isinstance(usage, dict):
        return None
    details = _first(usage, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    given = (usage | (details or {})).items()
    counts = {key: n for key, n in given if isinstance(n, int | float) or str(n).isdecimal()}

    def count(*keys: str) -> int:
        return max(int(_first(counts, *keys) or 0), 0)

    apart = count("cache_read_input_tokens"), count("cache_creation_input_tokens")
    tokens = Tokens(
        count("prompt_tokens") or count("input_tokens") + sum(apart),
        count("output_tokens", "completion_tokens"),
        apart[0] or count("cached_tokens", "cached_input_tokens", "cache_read"),
        apart[1] or count("cache_creation", "cache_write_tokens", "cache_write_input_tokens"),
    )
    return tokens if any(tokens) else None
