"""The long-running agent, and what lets an operator watch it."""
