"""The watch for remote control."""
