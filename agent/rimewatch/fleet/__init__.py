"""Many sites on one console: what their sensors publish to a broker, kept and watched. Loaded only for that."""
