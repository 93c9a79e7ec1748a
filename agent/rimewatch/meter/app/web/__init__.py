"""HTTP, and the first bytes of TLS."""
