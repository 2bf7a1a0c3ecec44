"""The verbs, the loop's writes and thinking, offered to an agent as MCP tools."""
