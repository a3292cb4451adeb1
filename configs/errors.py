"""The failures that reach a user as one message and an exit code, with no traceback."""


class UserError(Exception):
    """A mistake in the config, the input or the stored output. Names the cause and the mend."""

    exit_code = 2


class Rejected(UserError):
    """A check turned something down. The command did all its other work, and exits with 3."""

    exit_code = 3

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.done: dict[str, str] = {}
        """The stages that ran, as the command would have returned them."""


class PublishRefused(Rejected):
    """A new model failed the gate. The version being served stays in place."""


class DataHeld(Rejected):
    """Some data looks wrong, and waits for a decision. All other data has gone on as usual."""


class OutputBusy(UserError):
    """Another command holds the output folder's lock."""

    def __init__(self, output: str) -> None:
        super().__init__(
            f"Another towerline command is writing to {output}. "
            "Wait for it to finish, or choose another `output`."
        )
