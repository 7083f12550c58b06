"""A class's public methods, served as MCP tools."""

from collections.abc import Awaitable, Callable
from functools import wraps
from pathlib import Path
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from kestrel.user.aliases import Json
from kestrel.user.sandbox import FOLDER
from kestrel_runtime import VERSION
from kestrel_runtime.base.refusal import KestrelError


def tool_server(name: str, instructions: str, tools: object, labels: Json, within: Path | None) -> MCPServer[Any]:
    """Every reply starts with `labels`. A tool reads nothing outside `within`."""

    def served(tool: Callable[..., Awaitable[Json]]) -> Callable[..., Awaitable[Json]]:
        @wraps(tool)
        async def call(**arguments: object) -> Json:
            FOLDER.set(within)
            try:
                return labels | await tool(**arguments)
            except KestrelError as error:
                raise ToolError(f"[{error.code}] {error.reason}. {error.hint}") from None

        return call

    server = MCPServer(name, instructions=instructions, version=VERSION, log_level="WARNING")
    for method in (each for each in vars(type(tools)) if not each.startswith("_")):
        server.tool()(served(getattr(tools, method)))
    return server
