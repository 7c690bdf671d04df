"""The MCP client and gateway: the only package that imports the SDK, and only on first use."""
