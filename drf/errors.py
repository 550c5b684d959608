"""The exceptions that the engine raises on purpose. Their messages are written for users."""


class DrfError(Exception):
    """Something that the user can put right."""


class Cancelled(DrfError):
    """The user stopped the job."""

    def __init__(self, message: str = "Cancelled. Nothing was written.") -> None:
        super().__init__(message)
