"""What the screen asks about the row that is selected, and what has been worked out for it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from ktop.monitor.log_tails import LogSource, LogTail
from ktop.monitor.picture import JobView, Picture

if TYPE_CHECKING:  # Every command imports this, and only a few need the search.
    from ktop.monitor.remedies.remedy import Remedies
    from ktop.monitor.remedies.root_causes import Fixes
    from ktop.monitor.what_if.changes import Change
    from ktop.monitor.what_if.outcome import WhatIf


class Question(NamedTuple):
    job: str = ""
    """The uid of the job whose remedies are wanted."""
    wants_fixes: bool = False
    changes: tuple[Change, ...] = ()
    """While there are any, the screen shows the cluster as they would leave it."""
    log: LogSource | None = None


class JobRemedies(NamedTuple):
    view: JobView
    """As it was when they were found."""
    remedies: Remedies


class Answers(NamedTuple):
    question: Question = Question()
    for_job: JobRemedies | None = None
    fixes: Fixes = {}
    what_if: WhatIf | None = None
    what_if_fault: str = ""
    """Why the changes can no longer be tried, as when a job that they name has gone."""
    log_tails: Mapping[LogSource, LogTail] = {}
    """Also those of earlier questions, so that a row shows its log at once when the cursor returns."""

    @property
    def is_empty(self) -> bool:
        return not (self.for_job or self.fixes or self.what_if or self.what_if_fault)

    def remedies_for(self, picture: Picture, uid: str) -> Remedies | None:
        """On a large cluster they lag behind the picture, so any that it has plainly overtaken are held back."""
        found, view = self.for_job, picture.jobs.get(uid)
        if not (found and found.view.job.uid == uid and found.view.finding and view and view.finding):
            return None
        if (found.view.finding.verdict, found.view.finding.cause) != (view.finding.verdict, view.finding.cause):
            return None
        stopped = (uid for remedy in found.remedies.found for uid in remedy.stopped)
        return found.remedies if all(uid in picture.jobs for uid in stopped) else None


NO_ANSWERS = Answers()
