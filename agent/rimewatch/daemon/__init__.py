"""The long-running agent, and what it and a replay report about themselves."""
