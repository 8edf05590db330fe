"""`chat`: a terminal assistant that is an ordinary MCP client."""
