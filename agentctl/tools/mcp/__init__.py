"""The tools of MCP servers. Only `connection` and `content` need the `mcp` package."""
