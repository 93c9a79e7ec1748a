"""The plant watch: who stops, reprograms, writes to or probes a controller."""
