"""Training and evaluation on labelled captures, through the agent's own meter and engine."""
