"""Picks out the news about followed jobs. A family rings once for each kind of news, not once for each job."""

from collections.abc import Hashable
from collections.abc import Set as AbstractSet

from ktop.model.job import Family
from ktop.monitor.picture import Activity, Picture

_NEWS = frozenset({"started", "succeeded", "failed", "preempted", "stuck", "blocked", "never", "trouble"})


class Follower:
    def __init__(self) -> None:
        self._heard = 0
        self._rung: dict[Family, set[str]] = {}

    def news(self, picture: Picture, followed: AbstractSet[Hashable]) -> list[Activity]:
        latest = picture.activity[-1].number if picture.activity else 0
        unheard, self._heard = latest - self._heard, latest
        self._rung = {family: rung for family, rung in self._rung.items() if family in followed}
        news = []
        for activity in picture.activity[-unheard:] if unheard > 0 and followed else ():
            if activity.what in _NEWS and (
                activity.uid in followed or (activity.family in followed and self._is_first(picture, activity))
            ):
                news.append(activity)
        return news

    def _is_first(self, picture: Picture, activity: Activity) -> bool:
        """A family has finished when its last job has."""
        rung = self._rung.setdefault(activity.family, set())
        if activity.what in ("succeeded", "failed"):
            unfinished = any(
                v.job.family == activity.family and v.job.state != "finished" for v in picture.jobs.values()
            )
            if not unfinished and "finished" not in rung:
                self._rung[activity.family] = {"finished", "failed"}
                return True
            if activity.what == "succeeded":
                return False
        elif "finished" in rung:  # a new round of the same family
            rung.clear()
        is_first = activity.what not in rung
        rung.add(activity.what)
        return is_first
