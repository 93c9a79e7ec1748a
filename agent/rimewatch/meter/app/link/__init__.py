"""Protocols of the link itself: addresses, neighbours, routers and pings."""
