"""The programs that the gateway benchmarks start.

gateway_peers.py upstream NAME         a server on the SDK, with one tool that echoes
gateway_peers.py slow NAME FILE        one with no imports, that first sleeps the seconds in FILE
gateway_peers.py bare CONFIG MODE      the least that a proxy on the SDK can do
gateway_peers.py fastmcp CONFIG MODE   FastMCP's create_proxy over a held client of the config
gateway_peers.py proxy CONFIG          create_proxy on the config itself, as its docs show
gateway_peers.py mounted CONFIG        a proxy mounted for each server, so that they start together
gateway_peers.py providers CONFIG MODE the quickest way that we found to proxy with FastMCP
"""

import asyncio
import json
import sys
from contextlib import AsyncExitStack
from pathlib import Path

UPSTREAMS = ("a", "b", "c")


def write_config(folder):
    servers = {
        name: {"command": sys.executable, "args": [__file__, "upstream", name]}
        for name in UPSTREAMS
    }
    path = Path(folder, "mcp.json")
    path.write_text(json.dumps({"mcpServers": servers}))
    return str(path)


def servers_in(config):
    return json.loads(Path(config).read_text())["mcpServers"].values()


async def upstream(name):
    from mcp.server import MCPServer

    server = MCPServer(name, log_level="ERROR")

    @server.tool(name=f"echo_{name}", structured_output=False)
    async def echo(text: str) -> str:
        return text

    await server.run_stdio_async()


async def slow(name, delay_file):
    await asyncio.sleep(float(Path(delay_file).read_text()))
    for message in map(json.loads, sys.stdin):
        arguments = message.get("params", {}).get("arguments", {})
        result = {
            "initialize": {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": name, "version": "1"},
            },
            "tools/list": {"tools": [{"name": f"echo_{name}", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": arguments.get("text", "")}]},
        }.get(message["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)


async def bare(config, mode):
    from mcp import Client, StdioServerParameters, stdio_server, types
    from mcp.server import Server

    async with AsyncExitStack() as stack:
        tools, owners = [], {}
        for entry in servers_in(config):
            client = Client(StdioServerParameters(**entry), mode=mode)
            await stack.enter_async_context(client)
            for tool in (await client.list_tools()).tools:
                tools.append(tool)
                owners[tool.name] = client

        async def list_tools(ctx, params):
            return types.ListToolsResult(tools=tools)

        async def call_tool(ctx, params):
            return await owners[params.name].call_tool(params.name, params.arguments)

        server = Server("bare", on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())


async def fastmcp(config, mode):
    from fastmcp import Client
    from fastmcp.server import create_proxy

    async with Client(json.loads(Path(config).read_text()), mode=mode) as client:
        await create_proxy(client).run_stdio_async(show_banner=False, log_level="ERROR")


async def mounted(config):
    from fastmcp import FastMCP
    from fastmcp.client.transports import StdioTransport
    from fastmcp.server import create_proxy

    server = FastMCP("proxy")
    for entry in servers_in(config):
        server.mount(create_proxy(StdioTransport(**entry)))
    await server.run_stdio_async(show_banner=False, log_level="ERROR")


async def proxy(config):
    from fastmcp.server import create_proxy

    server = create_proxy(json.loads(Path(config).read_text()))
    await server.run_stdio_async(show_banner=False, log_level="ERROR")


async def providers(config, mode):
    from fastmcp import Client, FastMCP
    from fastmcp.client.transports import StdioTransport
    from fastmcp.server.providers.proxy import ProxyProvider

    async with AsyncExitStack() as stack:
        server = FastMCP("proxy")
        for entry in servers_in(config):
            client = await stack.enter_async_context(Client(StdioTransport(**entry), mode=mode))
            server.add_provider(ProxyProvider(lambda client=client: client))
        await server.run_stdio_async(show_banner=False, log_level="ERROR")


if __name__ == "__main__":
    roles = {
        role.__name__: role for role in (upstream, slow, bare, fastmcp, mounted, proxy, providers)
    }
    asyncio.run(roles[sys.argv[1]](*sys.argv[2:]))
