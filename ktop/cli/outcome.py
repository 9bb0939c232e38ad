"""Keeps a command's answer from passing for the truth when the picture behind it was not read whole."""

from collections.abc import Callable
from contextvars import ContextVar

from ktop.cli import exit_status
from ktop.kube.errors import KtopError
from ktop.monitor.picture import Picture
from ktop.report.health import names_of

# For these commands status 0 is a claim about the cluster. For the others it says only that they printed.
_GIVE_AN_ALL_CLEAR = ("problems", "fit")
_pictures: ContextVar[list[Picture]] = ContextVar("pictures")


def rests_on(picture: Picture) -> None:
    """Notes that the running command answers from this picture."""
    _pictures.get([]).append(picture)


def failed_read(picture: Picture) -> str:
    """Which kinds are out of date or missing, and why; empty if none is. A forbidden kind is not a failure."""
    if picture.stale:
        return f"{names_of(picture.kinds_in('stale'))} ({picture.stale.reason})"
    if loading := picture.kinds_in("loading"):
        return f"{names_of(loading)} (not loaded yet)"
    return ""


def unreadable_error(picture: Picture, consequence: str) -> KtopError:
    if picture.origin.mode == "live":
        return KtopError(f"Could not read {failed_read(picture)}, so {consequence}. Try again.")
    return KtopError(
        f"At that moment the recording lacks {failed_read(picture)}, so {consequence}. Give --at another time."
    )


def status_of(command: str, run: Callable[[], int]) -> int:
    """Runs the command, and returns its status. Raises KtopError if a failed read makes that untrustworthy."""
    pictures: list[Picture] = []
    token = _pictures.set(pictures)
    try:
        status = run()
    finally:
        _pictures.reset(token)
    is_all_clear = status == exit_status.SUCCESS and command in _GIVE_AN_ALL_CLEAR
    for picture in pictures:
        if failed_read(picture) and (picture.origin.mode == "live" or is_all_clear):
            raise unreadable_error(picture, "the answer may be incomplete or wrong")
    return status
