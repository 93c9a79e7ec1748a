"""Protocols that are read only for their logins."""
