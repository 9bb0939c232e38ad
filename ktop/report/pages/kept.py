"""The state of the kept history, and ktop's track record on this cluster."""

from collections.abc import Iterator

import humanize

from ktop.kube.meta import rfc3339
from ktop.monitor.learning.records import TrackRecord
from ktop.monitor.past.summary import StoreState
from ktop.report import units
from ktop.report.sheet import Page, Scene
from ktop.sources.history.entries import Prediction, Result, Score
from ktop.sources.history.faults import Fault, Problem

_ELSEWHERE = "or set XDG_STATE_HOME to a local disk"
# What is wrong, and what to do.
_PROBLEMS: dict[Problem, tuple[str, str]] = {
    "locked": ("it is locked", f"Look for a suspended ktop, here or on another host, {_ELSEWHERE}."),
    "full": ("the disk or your quota is full", f"Free some space, {_ELSEWHERE}."),
    "read-only": ("it is read-only", f"Make it and its folder writable, {_ELSEWHERE}."),
    "damaged": ("it is damaged", "ktop leaves it as it is. Move it aside, and a new one begins."),
    "newer": ("a newer ktop wrote it", "This one leaves it as it is. Upgrade ktop, or add --no-history."),
    "slow": ("its disk does not answer", f"Check the mount, {_ELSEWHERE}."),
    "failing": ("it cannot be used", f"Check that its folder is yours and that its disk supports locks, {_ELSEWHERE}."),
}
_AFTER_STARTS: dict[Result, str] = {
    "started": "started",
    "left": "left first",
    "revised": "later found stuck or too big",
    "unseen": "left unwatched",
}
_AFTER_WILL_NOT_START: dict[Result, str] = {
    "held": "left without starting",
    "overtaken": "started after a change",
    "unseen": "could not be checked",
    "contradicted": "started although nothing changed",
}
_SCORED = {
    "starts": ("Will start", _AFTER_STARTS),
    "stuck": ("Stuck", _AFTER_WILL_NOT_START),
    "never": ("Never fits", _AFTER_WILL_NOT_START),
}
_HOW_TO_REPORT = (
    "This may be a mistake of ktop's. To report it, attach this output of `ktop doctor`, the job's manifest and, if "
    "another such job is waiting, a minute of it: `ktop record --duration 1m bug.jsonl.gz`. A recording has names and "
    "labels, and no commands or environment values."
)


def fault_in_words(store: StoreState, fault: Fault, doing: str) -> str:
    what_is_wrong, advice = _PROBLEMS[fault.problem]
    return f"Cannot {doing} the history in {store.path}: {what_is_wrong}{units.aside(fault.detail)}. {advice}"


def faults_in_words(store: StoreState | None) -> Iterator[str]:
    if not store:
        return
    if store.read_fault:
        yield fault_in_words(store, store.read_fault, "read")
    if store.write_fault and store.write_fault != store.read_fault:
        yield fault_in_words(store, store.write_fault, "add to")


def add_kept_history(page: Page, scene: Scene) -> None:
    if scene.picture.origin.mode != "live":
        return
    past = scene.picture.past
    page.heading("History")
    if not past.store:
        page.say("None is kept or read.", "dim")
        return
    faults = list(faults_in_words(past.store))
    for text in faults:
        page.say(text, "warn")
    if past.store.size:
        jobs, size = past.store.size
        page.say(f"{units.counted(jobs, 'job')}, {humanize.naturalsize(size, binary=True)}, in {past.store.path}")
    elif not faults:
        page.say(f"Kept in {past.store.path}")
    if not past.store.read_fault:
        _add_track_record(page, past.score, past.estimates)


def _add_track_record(page: Page, score: Score, estimates: TrackRecord) -> None:
    page.heading("ktop's track record here")
    if not score.counts:
        page.say("No verdict has been followed to its end yet.", "dim")
    for verdict, (title, results) in _SCORED.items():
        counts = {words: count for result, words in results.items() if (count := score.counts.get((verdict, result)))}
        if counts:
            outcomes = ", ".join(f"{count:,} {words}" for words, count in counts.items())
            jobs = units.counted(sum(counts.values()), "job")
            page.paragraph([(f"{title}, said of {jobs}: {outcomes}.", "")], indent=2)
    page.say(_estimates_in_words(estimates))
    for prediction in score.contradictions:
        page.paragraph([(_contradiction_in_words(prediction), "warn")], indent=2)
    if score.contradictions:
        page.say(_HOW_TO_REPORT)


def _estimates_in_words(estimates: TrackRecord) -> str:
    if estimates.share_inside is None:
        return ""
    checked = units.counted(estimates.estimates, "start estimate")
    error = (
        f", and the median one was off by a factor of {estimates.median_error:.1f}" if estimates.median_error else ""
    )
    return f"Of {checked} that could be checked, the range held for {estimates.share_inside:.0%}{error}."


def _contradiction_in_words(prediction: Prediction) -> str:
    grounds = ", ".join(filter(None, [prediction.cause, prediction.system, prediction.queue]))
    return (
        f"{prediction.job} started at {rfc3339(prediction.time)}, although ktop {prediction.ktop} had said "
        f"`{prediction.verdict}` ({grounds}) from {rfc3339(prediction.since)} and saw nothing change."
    )
