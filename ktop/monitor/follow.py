"""Picks out the news about followed jobs. A family rings once for each kind of news, not once for each job."""

from collections.abc import Hashable
from collections.abc import Set as AbstractSet

from ktop.model.job import Family
from ktop.monitor.picture import Activity, Picture

_NEWS = frozenset({"started", "succeeded", "failed", "preempted", "stuck", "blocked", "never", "trouble"})


class Follower:
    def __init__(self) -> None:
        self._last_number = 0
        self._announced: dict[Family, set[str]] = {}

    def news(self, picture: Picture, followed: AbstractSet[Hashable]) -> list[Activity]:
        """`followed` holds uids and families."""
        latest = picture.activity[-1].number if picture.activity else 0
        new_count, self._last_number = latest - self._last_number, latest
        self._announced = {family: news for family, news in self._announced.items() if family in followed}
        if new_count <= 0 or not followed:
            return []
        news = []
        for activity in picture.activity[-new_count:]:
            if activity.what not in _NEWS:
                continue
            if activity.uid in followed or (activity.family in followed and self._is_first(picture, activity)):
                news.append(activity)
        return news

    def _is_first(self, picture: Picture, activity: Activity) -> bool:
        """Whether this is its family's first news of that kind. A family has finished when its last job has."""
        announced = self._announced.setdefault(activity.family, set())
        if activity.what in ("succeeded", "failed"):
            if "finished" not in announced and _has_finished(picture, activity.family):
                self._announced[activity.family] = {"finished", "failed"}
                return True
            if activity.what == "succeeded":
                return False
        elif "finished" in announced:
            announced.clear()  # A new round of the same family has begun.
        is_first = activity.what not in announced
        announced.add(activity.what)
        return is_first


def _has_finished(picture: Picture, family: Family) -> bool:
    return all(view.job.state == "finished" for view in picture.jobs.values() if view.job.family == family)
