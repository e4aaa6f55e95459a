"""The error that the command prints as one line."""


class InputError(Exception):
    """Something the user can mend; the message names the cause."""
