"""How history, metrics and recording hear of what the monitor sees."""

from collections.abc import Callable

from ktop.kube.meta import Stored
from ktop.model.job import Job
from ktop.model.queues import Queue, QueueKey
from ktop.monitor.picture import JobView, Picture
from ktop.sources.stream import Change

FindJob = Callable[[str], Job | None]
"""From the uid of any of a job's objects."""


class Subscriber:
    """Overrides what it needs. It is called on the monitor's thread, and hears nothing of what is done in a fork."""

    def on_change(self, change: Change, old: Stored | None) -> None:
        """An object or the state of a kind has changed. `old` is the record that was replaced."""

    def on_job(self, old: Job | None, new: Job | None) -> None:
        """Every change to a job, even one that no picture shows."""

    def on_view(self, old: JobView | None, new: JobView | None, now: float, find_job: FindJob) -> None:
        """A job has been judged again."""

    def on_queue(self, key: QueueKey, queue: Queue | None, now: float) -> None:
        """A queue has changed or gone."""

    def on_settled(self, is_complete: bool) -> None:
        """Everything that changed has been judged. It is not complete while some kind is still loading."""

    def added_to(self, picture: Picture) -> Picture:
        """The picture with the subscriber's own fields filled in."""
        return picture
