"""`apex mcp`: the operations as tools. Only `server` imports the SDK."""
