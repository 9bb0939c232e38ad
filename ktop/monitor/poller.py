"""Asks the server for what cannot be watched: the order of a queue, and what pods use."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence

from ktop.kube.metrics import POD_METRICS
from ktop.kube.requests import Poll
from ktop.model.queues import QueueKey
from ktop.monitor.picture import JobView
from ktop.monitor.positions import MOST_POLLS, polls_for, queues_of_unknown_order, queues_with_waiters
from ktop.monitor.session import Session, until_set
from ktop.sources.cluster import Cluster
from ktop.sources.stream import Change, Delete, Prune

_CURSOR_REST_SECONDS = 0.3
_MOST_NAMESPACES = 20
_PARALLEL_POLLS = 8


def _retraction(poll: Poll) -> Change:
    """An answer that is no longer refreshed must not pass for a current one."""
    if poll.name:
        return Delete(poll.kind, poll.namespace, poll.name)
    return Prune(poll.kind, poll.namespace, set())


class Focus:
    """What is on screen."""

    def __init__(self) -> None:
        self.queue: QueueKey | None = None
        self.namespaces: frozenset[str] = frozenset()
        self.changed = asyncio.Event()
        """Set when it moves or the picture changes, since other polls may then be wanted."""

    def move(self, queue: QueueKey | None, namespaces: frozenset[str]) -> None:
        if (queue, namespaces) != (self.queue, self.namespaces):
            self.queue, self.namespaces = queue, namespaces
            self.changed.set()


class Poller:
    """Every order that ktop cannot work out is polled. The focus only adds its own queue, and its pods' use."""

    def __init__(self, session: Session, cluster: Cluster, apply: Callable[[Sequence[Change]], None]) -> None:
        self._session = session
        self._cluster = cluster
        self._apply = apply
        self._unordered_queues: set[QueueKey] = set()

    async def poll_once(self) -> None:
        waiting = self._waiting_subjects()
        queues = queues_with_waiters(waiting)
        # The server's own order is the better one, so it is asked for wherever that is cheap.
        affordable = queues if len(queues) <= MOST_POLLS else set()
        await self._poll(polls_for(self._session.monitor, queues_of_unknown_order(waiting), affordable))

    async def keep_polling(self, focus: Focus) -> None:
        """What is newly wanted is asked for at once, and everything again in each round."""
        await self._cluster.settled()
        polled: set[Poll] = set()
        next_round = 0.0
        while True:
            focus.changed.clear()
            polls = self._polls_to_keep_up(focus)
            self._apply([_retraction(poll) for poll in polled - polls])
            if time.monotonic() >= next_round:
                await self._poll(polls)
                next_round = time.monotonic() + 1.5 * self._cluster.connection.timing.poll
            else:
                await self._poll(polls - polled)
            polled = polls
            await until_set(focus.changed, next_round - time.monotonic())
            await asyncio.sleep(_CURSOR_REST_SECONDS)

    def _waiting_subjects(self) -> list[JobView]:
        views = self._session.monitor.views.values()
        return [view for view in views if view.job.waits and self._session.is_subject(view.job)]

    def _polls_to_keep_up(self, focus: Focus) -> set[Poll]:
        waiting, picture = self._waiting_subjects(), self._session.picture
        # A queue stays in the set while anyone waits in it, because its order is known only by being polled.
        self._unordered_queues &= queues_with_waiters(waiting)
        if not picture.kinds_in("loading"):
            self._unordered_queues |= queues_of_unknown_order(waiting)
        focused = []
        if key := focus.queue:
            queue = picture.queues.get(key)
            if not queue or queue.jobs.waiting:
                focused.append(key)
        polls = set(polls_for(self._session.monitor, focused, self._unordered_queues))
        if len(focus.namespaces) <= _MOST_NAMESPACES:
            polls |= {Poll(POD_METRICS, "pods", namespace) for namespace in focus.namespaces}
        return polls

    async def _poll(self, polls: Iterable[Poll]) -> None:
        pending = list(polls)

        async def work() -> None:
            while pending:
                self._apply(await self._cluster.api.poll(pending.pop()))

        await asyncio.gather(*(work() for _ in range(_PARALLEL_POLLS)))
