"""A catalog served as one MCP server."""
