"""The one error that is the user's to mend."""


class UserError(Exception):
    """Bad input or a missing precondition. The message names the cause and the mend, and needs no traceback."""
