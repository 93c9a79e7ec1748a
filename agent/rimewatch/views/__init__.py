"""One self-contained HTML page about what happened, from a capture or from a daemon's logs."""
