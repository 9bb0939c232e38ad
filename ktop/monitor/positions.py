"""Chooses the queues whose order is asked of the server, within a bounded number of requests."""

from collections.abc import Collection, Iterable

from ktop.kube.requests import Poll
from ktop.model.queues import QueueKey
from ktop.monitor.monitor import Monitor
from ktop.monitor.picture import JobView

MOST_POLLS = 50
"""In one round."""


def queues_with_waiters(views: Iterable[JobView]) -> set[QueueKey]:
    return {view.queue for view in views if view.queue and view.job.waits and view.job.queued}


def queues_of_unknown_order(views: Iterable[JobView]) -> set[QueueKey]:
    return queues_with_waiters(view for view in views if view.position is None)


def polls_for(monitor: Monitor, *groups: Collection[QueueKey]) -> list[Poll]:
    """Where there are too many, the queues of the earlier groups are preferred."""
    polls: dict[Poll, None] = {}
    for group in groups:
        for queue in sorted(group):
            for system in monitor.systems:
                polls.update(dict.fromkeys(system.polls(monitor.store, queue)))
    return list(polls)[:MOST_POLLS]
