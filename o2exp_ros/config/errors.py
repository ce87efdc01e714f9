"""The error that is the user's to fix."""


class InputError(Exception):
    """Bad input. The message is one line that names the file or setting, and the cause."""


BAD_INPUT_STATUS = 2  # the exit status that goes with it
