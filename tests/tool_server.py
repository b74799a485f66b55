"""An MCP server made with the official SDK, for a model to use."""

import os

import anyio
from mcp.server.mcpserver import MCPServer

server = MCPServer("sample")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def read(path: str) -> str:
    with open(path) as file:
        return file.read()


@server.tool()
def variables() -> str:
    return repr(dict(os.environ))


@server.tool()
async def hang() -> str:
    await anyio.sleep(600)
    return "late"


@server.tool()
def crash() -> str:
    os._exit(1)


server.run()
