"""The error that users see."""


class KtopError(Exception):
    """Names the cause and the next step. It is printed as one line, so it must hold no credentials."""
