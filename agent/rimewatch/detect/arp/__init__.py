"""The ARP watch."""
