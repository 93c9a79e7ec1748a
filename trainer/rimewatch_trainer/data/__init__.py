"""Training data: flow tables, labelled captures, splits and balancing."""
