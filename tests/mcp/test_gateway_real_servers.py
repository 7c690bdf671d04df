"""The SDK's client, through the gateway, to the reference servers."""

import asyncio
import sys

import pytest
from mcp import Client, StdioServerParameters, types


async def answer(context, params):
    return types.ElicitResult(action="accept", content={"name": "Ana"})


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_filesystem_memory_and_everything(bench, real_server, mode):
    folder = bench.folder
    config = bench.config(
        {
            "files": {"command": real_server("filesystem"), "args": [str(folder)]},
            "memory": {
                "command": real_server("memory"),
                "env": {"MEMORY_FILE_PATH": str(folder / "graph.jsonl")},
            },
            "everything": {"command": real_server("everything")},
        }
    )
    long_file = bench.file("long.txt", "una línea más\n" * 200_000)
    gateway = StdioServerParameters(
        command=sys.executable, args=["-m", "toolhone", "serve", str(config)]
    )

    async def scenario():
        async with Client(gateway, mode=mode, elicitation_callback=answer) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments)
                assert not result.is_error, result
                return result

            names = {tool.name for tool in (await client.list_tools()).tools}
            assert {"write_file", "read_graph", "echo"} <= names
            await call("write_file", path=str(folder / "nota.txt"), content="año")
            entity = {"name": "Ana", "entityType": "person", "observations": ["lee"]}
            await call("create_entities", entities=[entity])
            assert (await call("read_graph")).structured_content["entities"] == [entity]
            assert "image" in [block.type for block in (await call("get-tiny-image")).content]
            assert "Ana" in str((await call("trigger-elicitation-request")).content)
            link = (await call("get-resource-links", count=1)).content[-1]
            assert (await client.read_resource(link.uri)).contents[0].uri == link.uri
            assert (await client.get_prompt("simple-prompt")).messages
            # The client checks the capped result against the tool's output schema.
            capped = await call("read_text_file", path=str(long_file))
            assert len(capped.model_dump_json()) < 400_000

    asyncio.run(scenario())
    assert (folder / "nota.txt").read_text() == "año"
