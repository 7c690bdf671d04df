"""The tools, prompts and resources that the MCP conformance scenarios ask a server to have.

Name it in an MCP config, then, with Node 22 or later:

    toolhone serve CONFIG --http 8000
    npx @modelcontextprotocol/conformance@0.2.0-alpha.12 server --suite all \\
        --url http://localhost:8000/mcp --spec-version 2026-07-28

Start the gateway afresh for each revision, since scenarios leave questions unanswered.
"""

import asyncio
import json

from mcp import MCPError, stdio_server, types
from mcp.server import NotificationOptions, Server
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ToolsListChanged,
)

PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
    "DUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)  # fmt: skip
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "UklGRgAAAABXQVZF", "mimeType": "audio/wav"}
SAMPLING = {
    "method": "sampling/createMessage",
    "params": {
        "messages": [{"role": "user", "content": {"type": "text", "text": "Say something."}}],
        "maxTokens": 50,
    },
}
ROOTS = {"method": "roots/list", "params": {}}
SCHEMAS = json.loads("""{
  "test_header": {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}},
  "json_schema_2020_12_tool": {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"name": {"type": "string"}, "address": {"$ref": "#/$defs/address"}},
    "allOf": [{"anyOf": [{"required": ["name"]}, {"required": ["address"]}]}],
    "if": {"required": ["name"]}, "then": {"minProperties": 1}, "else": {"required": ["address"]},
    "additionalProperties": false
  }
}""")
DONE = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


def text(value):
    return {"type": "text", "text": value}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Text."}}


def form(field, kind="string"):
    schema = {"type": "object", "properties": {field: {"type": kind}}, "required": [field]}
    return {"method": "elicitation/create", "params": {"message": field, "requestedSchema": schema}}


CONTENT = {
    "test_simple_text": [text("This is a simple text response for testing.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [AUDIO],
    "test_embedded_resource": [embedded("test://embedded-resource")],
    "test_multiple_content_types": [text("Three kinds:"), IMAGE, embedded("test://mixed")],
}
ROUNDS = {
    "test_input_required_result_elicitation": [{"user_name": form("name")}],
    "test_input_required_result_sampling": [{"capital_question": SAMPLING}],
    "test_input_required_result_list_roots": [{"client_roots": ROOTS}],
    "test_input_required_result_request_state": [{"confirm": form("ok", "boolean")}],
    "test_input_required_result_tampered_state": [{"confirm": form("ok", "boolean")}],
    "test_input_required_result_multiple_inputs": [
        {"user_name": form("name"), "greeting": SAMPLING, "client_roots": ROOTS}
    ],
    "test_input_required_result_multi_round": [{"step1": form("name")}, {"step2": form("color")}],
    "test_input_required_result_capabilities": [{"greeting": SAMPLING}],
    "test_sampling": [{"greeting": SAMPLING}],
    "test_elicitation": [{"user_name": form("name")}],
    "test_elicitation_sep1034_defaults": [{"user_name": form("name")}],
    "test_elicitation_sep1330_enums": [{"user_name": form("name")}],
    "test_missing_capability": [{"greeting": SAMPLING}],
    "test_streaming_elicitation": [{"user_name": form("name")}],
    "test_input_required_result_prompt": [{"user_context": form("context")}],
}
CHANGES = {"test_trigger_tool_change": "tools", "test_trigger_prompt_change": "prompts"}
OTHER_TOOLS = [
    "test_error_handling",
    "test_tool_with_progress",
    "test_tool_with_logging",
    "test_logging_tool",
]
NAMES = {
    "tools": [*CONTENT, *ROUNDS, *SCHEMAS, *CHANGES, *OTHER_TOOLS],
    "prompts": [
        "test_simple_prompt",
        "test_prompt_with_arguments",
        "test_prompt_with_embedded_resource",
        "test_prompt_with_image",
        "test_input_required_result_prompt",
    ],
}
bus = InMemorySubscriptionBus()


def next_round(params):
    done, rounds = int(params.request_state or 0), ROUNDS.get(params.name, [])
    if done == len(rounds):
        return None
    state = str(done + 1)
    return {"resultType": "input_required", "inputRequests": rounds[done], "requestState": state}


async def list_tools(ctx, params):
    tools = [
        {
            "name": name,
            "description": name,
            "inputSchema": {"type": "object", **SCHEMAS.get(name, {})},
        }
        for name in NAMES["tools"]
    ]
    return DONE | {"tools": tools}


async def call_tool(ctx, params):
    name = params.name
    for step in (0, 50, 100) if "progress" in name or "logging" in name else ():
        await ctx.session.report_progress(step, 100)
        if "logging" in name and types.LOG_LEVEL_META_KEY in ctx.params["_meta"]:
            message = types.LoggingMessageNotificationParams(level="info", data=f"At {step}")
            await ctx.session.send_notification(types.LoggingMessageNotification(params=message))
        await asyncio.sleep(0.05)
    if kind := CHANGES.get(name):
        NAMES[kind].append(f"added_{len(NAMES[kind])}")
        await bus.publish(ToolsListChanged() if kind == "tools" else PromptsListChanged())
    content = CONTENT.get(name, [text(f"state-ok {ctx.params.get('inputResponses')}")])
    return next_round(params) or DONE | {"content": content, "isError": "error" in name}


async def list_prompts(ctx, params):
    return DONE | {"prompts": [{"name": name, "description": name} for name in NAMES["prompts"]]}


async def get_prompt(ctx, params):
    arguments = params.arguments or {}
    parts = [IMAGE] if "image" in params.name else []
    parts += [embedded(arguments["resourceUri"])] if "resourceUri" in arguments else []
    parts.append(text(f"Prompt with {arguments}"))
    messages = [{"role": "user", "content": part} for part in parts]
    return next_round(params) or DONE | {"messages": messages}


async def list_resources(ctx, params):
    uris = ["test://static-text", "test://static-binary", "test://watched-resource"]
    return DONE | {"resources": [{"uri": uri, "name": uri, "description": uri} for uri in uris]}


async def list_templates(ctx, params):
    return DONE | {
        "resourceTemplates": [{"uriTemplate": "test://template/{id}/data", "name": "data"}]
    }


async def read_resource(ctx, params):
    if not params.uri.startswith(("test://static-", "test://template/", "test://watched")):
        raise MCPError(types.INVALID_PARAMS, "Resource not found")
    binary = {"mimeType": "image/png", "blob": PNG}
    body = binary if "binary" in params.uri else {"mimeType": "text/plain", "text": params.uri}
    return DONE | {"contents": [{"uri": params.uri, **body}]}


async def complete(ctx, params):
    return DONE | {"completion": {"values": ["paris", "park"]}}


async def set_level(ctx, params):
    return {}


async def main():
    server = Server(
        "conformance",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        on_completion=complete,
        on_subscriptions_listen=ListenHandler(bus),
    )
    server.add_request_handler("logging/setLevel", types.SetLevelRequestParams, set_level)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options(NotificationOptions()))


if __name__ == "__main__":
    asyncio.run(main())
