"""The compiled packet path. It does no I/O and reads no clock."""
