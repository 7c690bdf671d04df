"""A plan in an MCP client: the entries that start it, what each shows, and the way back."""
