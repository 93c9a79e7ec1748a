"""Alert formats and the sinks that deliver them."""
