"""Protocols by which a host is controlled from elsewhere: shells, IRC and mining pools."""
