"""The MCP server. No tool approves, funds, allocates or resumes, and none reaches outside its folder."""
