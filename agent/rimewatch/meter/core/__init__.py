"""The data structures that the packet path is built from."""
