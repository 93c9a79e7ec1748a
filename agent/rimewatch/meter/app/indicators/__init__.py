"""Lists of bad addresses, networks and domains, and the traffic that matches them."""
