"""An MCP server with the date arithmetic that models get wrong. It needs version 2 of `mcp`."""

from datetime import date

from mcp.server import MCPServer

server = MCPServer("calendar")


@server.tool()
def weekday(day: str) -> str:
    """The day of the week of a date, given as YYYY-MM-DD."""
    return date.fromisoformat(day).strftime("%A")


@server.tool()
def days_between(first: str, last: str) -> int:
    """The number of days from one YYYY-MM-DD date to another."""
    return (date.fromisoformat(last) - date.fromisoformat(first)).days


if __name__ == "__main__":
    server.run()
