"""Who is behind an address: identity, names, makers and roles."""
