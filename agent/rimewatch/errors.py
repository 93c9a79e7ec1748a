"""The one error that the command line reports without a traceback."""


class InputError(Exception):
    """Bad usage or input. The message is one line that names the file and the cause."""
