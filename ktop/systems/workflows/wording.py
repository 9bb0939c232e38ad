"""The words for a job that its workflow engine holds back."""

from typing import ClassVar

from ktop.model.reasons import Cause, SystemReason
from ktop.model.wording import Phrase, Wording

WORDING = Wording(title="Workflows")
LOCK_HOLDER = Phrase("who holds that lock")
_MOST_NAMED = 3


def _listed(names: tuple[str, ...]) -> str:
    listed = ", ".join(names[:_MOST_NAMED])
    return f"{listed} and others" if len(names) > _MOST_NAMED else listed


class WaitsForLock(SystemReason):
    cause: ClassVar[Cause] = "behind"
    cause_detail: ClassVar[str | None] = "lock"
    lock: str
    """As Argo writes it: namespace/Mutex/name, namespace/ConfigMap/name/key or namespace/Database/key."""
    holders: tuple[str, ...] = ()
    is_held_for_good: bool = False

    @property
    def _title(self) -> str:
        kind, _, name = self.lock.partition("/")[2].partition("/")
        noun = {"mutex": "mutex", "configmap": "semaphore"}.get(kind.lower(), "lock")
        return f"{noun} {name or self.lock}"

    def brief(self, queue: str) -> str:
        return f"waits for {self._title}"

    def explanation(self, queue: str) -> str:
        waits = f"It waits for Argo's {self._title}"
        if not self.holders:
            return f"{waits}."
        held = f"{waits}, held by {_listed(self.holders)}."
        return f"{held} That will not change by itself: no holder can go on." if self.is_held_for_good else held


class Postponed(SystemReason):
    cause: ClassVar[Cause] = "behind"
    cause_detail: ClassVar[str | None] = "parallelism"

    def brief(self, queue: str) -> str:
        return "too many workflows run"

    def explanation(self, queue: str) -> str:
        return "Argo runs only so many workflows at once, and starts this one when others have ended."


class WaitsForTasks(SystemReason):
    cause: ClassVar[Cause] = "behind"
    cause_detail: ClassVar[str | None] = "task"
    tasks: tuple[str, ...]
    refusal: str = ""

    def brief(self, queue: str) -> str:
        return f"waits for {_listed(self.tasks)}"

    def explanation(self, queue: str) -> str:
        waits = f"None of its tasks is running. It waits for {_listed(self.tasks)}, and each task's own row says why."
        return f"{waits} A pod was refused: {self.refusal}." if self.refusal else waits
