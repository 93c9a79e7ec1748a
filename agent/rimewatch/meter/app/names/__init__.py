"""DNS, and the protocols that resolve names on the link."""
