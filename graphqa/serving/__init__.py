"""A corpus kept loaded for people and agents: MCP, and a page on loopback."""
