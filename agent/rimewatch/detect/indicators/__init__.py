"""Contact with addresses and domains that are on the operator's lists."""
