"""The nodes played forward, first fit and in order of priority."""

from collections.abc import Callable, Collection, Iterable, Sequence

from ktop.kube.shape import Batch, Shape
from ktop.model.job import Job
from ktop.model.system import Moves
from ktop.systems.line import WaitingLine
from ktop.systems.nodes.packing import Room, pack, taking


class Scheduler:
    def __init__(
        self, room: Room, eligible: Callable[[Shape], Sequence[str]], jobs: Iterable[Job], waiting: Iterable[Job]
    ) -> None:
        self._room = dict(room)
        self._eligible = eligible
        self._held = {
            job.uid: placed
            for job in jobs
            if (
                placed := [(pod.node, Batch(pod.shape, 1)) for pod in job.members.pods if pod.live and pod.node in room]
            )
        }
        self._line: WaitingLine[tuple[str, tuple[Batch, ...]]] = WaitingLine()
        for job in waiting:
            need = job.steps("placed")[0].need
            self._line.add(need, (-(need[0].shape.priority or 0), job.since), (job.uid, need))

    def holders(self) -> Collection[str]:
        return list(self._held)

    def finish(self, uid: str) -> None:
        for node, (shape, pods) in self._held.pop(uid, ()):
            self._room[node] = taking(self._room[node], shape, -pods)

    def submit(self, uid: str, like: str, now: float) -> None:
        """Newcomers wait in their queues first, which is not played here."""

    def step(self, now: float) -> Moves:
        started = []
        self._line.reopen()
        while head := self._line.head:
            uid, need = head
            if not (placed := pack([(batch, self._eligible(batch.shape)) for batch in need], self._room)):
                self._line.park()
                continue
            self._line.pop()
            for node, (shape, pods) in placed:
                self._room[node] = taking(self._room[node], shape, pods)
            self._held[uid] = self._held.get(uid, []) + placed
            started.append(uid)
        return Moves(started)
