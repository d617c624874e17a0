"""The one error that is the user's to fix."""


class UserError(Exception):
    """Bad input or a missing precondition. The message names the cause and the fix, and needs no traceback."""
