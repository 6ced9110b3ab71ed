"""Drives `bidctl mcp` with the official SDK. usage: mcp_client.py BIDCTL"""

import asyncio
import os
import sys

from mcp import ClientSession, StdioServerParameters, types
from mcp.client.stdio import stdio_client

answers = [("decline", None), ("accept", {"allow": False}), ("accept", {"allow": True})]


async def ask_user(_context, request):
    assert "no sandbox" in request.message and "Paint the shed" in request.message
    action, content = answers.pop(0)
    return types.ElicitResult(action=action, content=content)


async def main():
    server = StdioServerParameters(command=sys.argv[1], args=["mcp"], env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams, elicitation_callback=ask_user) as session:
        assert (await session.initialize()).serverInfo.name == "bid"
        assert {"submit", "handoff", "status", "respond"} <= {tool.name for tool in (await session.list_tools()).tools}
        task = (await session.call_tool("submit", {"prompt": "Work"})).structuredContent
        status = await session.call_tool("status", {"id": task["id"], "wait_seconds": 50})
        assert status.structuredContent["state"] == "completed"
        full = {"prompt": "Paint the shed", "permission": "full"}
        assert [(await session.call_tool("submit", full)).isError for _ in range(3)] == [True, True, False]


asyncio.run(main())
