"""What an operator can decide, each written once for the commands and the console."""
