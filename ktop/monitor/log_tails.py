"""The last lines that a failed container wrote. They stay out of the monitor, and so of recordings and history."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from ktop.kube.errors import KtopError
from ktop.kube.pod import PODS, ContainerRun, Pod
from ktop.kube.requests import Address, address_of
from ktop.model.job import Job

if TYPE_CHECKING:  # importing the HTTP client takes longer than reading a small file
    from ktop.monitor.session import Session
    from ktop.sources.api import Api

MOST_LINES = 20
_LONGEST_LINE = 1000
_MOST_KEPT = 32
_PATIENCE_SECONDS = 5
_SECONDS_AT_REST = 0.3
_SECONDS_BEFORE_A_RETRY = 60
# The kubelet answers 200 with this once the runtime has removed the container.
_REMOVED = "unable to retrieve container logs for "


class LogSource(NamedTuple):
    pod: Address
    container: str
    previous: bool
    """The container waits to be restarted, so the log is that of its last run."""
    restarts: int
    """With each crash there is another log."""


class LogTail(NamedTuple):
    lines: tuple[str, ...] = ()
    fault: Literal["forbidden", "gone", "slow", "error"] | None = None
    error: str = ""
    fetched: float = 0
    """By the monotonic clock."""


def log_source(job: Job) -> LogSource | None:
    """The container whose log tells why the job failed or keeps crashing, if there is one."""
    if not (job.trouble or job.outcome == "failed"):
        return None
    for pod in reversed(job.members.pods):
        is_to_blame = job.outcome == "failed" or (pod.live and pod.trouble)
        if is_to_blame and pod.node and (run := _crashed_container(pod)):
            return LogSource(address_of(PODS, pod.meta), run.name, run.state != "terminated", run.restarts)
    return None


def _crashed_container(pod: Pod) -> ContainerRun | None:
    """Sidecars come last, since they are killed when another container has failed."""
    sidecars = {container.name for container in pod.shape.containers if container.sidecar}
    crashed = [run for run in pod.containers if run.exit_code or (run.state == "waiting" and run.previous_reason)]
    return min(crashed, key=lambda run: run.name in sidecars, default=None)


async def fetch_tail(api: "Api", source: LogSource) -> LogTail:
    from ktop.sources.connection import ApiError

    began = time.monotonic()
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            text = await api.log_tail(source.pod, source.container, source.previous, MOST_LINES)
    except TimeoutError:
        return LogTail(fault="slow", fetched=began)
    except KtopError as error:
        status = error.status if isinstance(error, ApiError) else 0
        if status in (403, 404):
            return LogTail(fault="forbidden" if status == 403 else "gone", fetched=began)
        return LogTail(fault="error", error=str(error)[:_LONGEST_LINE], fetched=began)
    if text.startswith(_REMOVED):
        return LogTail(fault="gone", fetched=began)
    return LogTail(tuple(map(_last_version, text.split("\n")[-MOST_LINES - 1 :])), fetched=began)


def _last_version(line: str) -> str:
    """A progress bar rewrites its line after each carriage return."""
    return line.rstrip().rpartition("\r")[2][:_LONGEST_LINE]


class LogTails:
    """Fetches the one that the cursor rests on, and keeps the latest few."""

    def __init__(self, session: "Session", on_fetched: Callable[[], None]) -> None:
        self.kept: Mapping[LogSource, LogTail] = {}
        """Replaced and never changed, since the screen's thread reads it."""
        self._session = session
        self._on_fetched = on_fetched
        self._wanted: asyncio.Queue[LogSource | None] = asyncio.Queue()
        self._last_wanted: LogSource | None = None

    def want(self, source: LogSource | None) -> None:
        if source != self._last_wanted:
            self._last_wanted = source
            self._wanted.put_nowait(source)

    async def keep_fetching(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            fetching: asyncio.Task[None] | None = None
            while True:
                source = await self._wanted.get()
                if fetching:
                    fetching.cancel()
                if source and self._session.picture.origin.mode == "live" and self._is_due(source):
                    fetching = tasks.create_task(self._fetch_once_at_rest(source))

    def _is_due(self, source: LogSource) -> bool:
        tail = self.kept.get(source)
        return not tail or (tail.fault is not None and time.monotonic() > tail.fetched + _SECONDS_BEFORE_A_RETRY)

    async def _fetch_once_at_rest(self, source: LogSource) -> None:
        await asyncio.sleep(_SECONDS_AT_REST)
        tail = await fetch_tail(self._session.api, source)
        self.kept = dict([*self.kept.items(), (source, tail)][-_MOST_KEPT:])
        self._on_fetched()
