"""The catalog as an MCP server, and its transports."""
