"""What comes of some changes, as text and as JSON."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from ktop.model.placement import NODES_SYSTEM
from ktop.monitor.picture import JobView, Picture
from ktop.monitor.what_if.changes import Stop
from ktop.monitor.what_if.outcome import Effect, WhatIf
from ktop.report import units
from ktop.report.changes import change_in_words, command_for
from ktop.report.health import unseen
from ktop.report.json_report import Json, envelope, job_entry
from ktop.report.names import name_of
from ktop.report.outlook import asks, outlook, why
from ktop.report.sheet import Link, Page
from ktop.report.text import Line, Role, cell

_Group = Literal["start", "seem", "evicted", "verdict", "move"]
_HEADINGS: dict[_Group, tuple[str, Role]] = {
    "start": ("Would start now", "good"),
    "seem": ("Would start now, as far as ktop can see", "good"),
    "evicted": ("Would be evicted", "bad"),
    "verdict": ("Would get another outlook", ""),
    "move": ("Would move in line or in time", ""),
}
_MOST_ROWS = 30
_MOST_STOPS = 5


def what_if_json(picture: Picture, result: WhatIf, cluster_flags: Sequence[str] = ()) -> Json:
    """`picture` is the cluster as it was read."""
    changes = [
        {"what_if": list(step.change.arguments), "command": command_for([step], cluster_flags)} for step in result.steps
    ]
    effects = [
        {
            "before": job_entry(result.before, effect.before) if effect.before else None,
            "after": job_entry(result.after, effect.after) if effect.after else None,
            "starts_now": effect.starts_now,
            "evicted": effect.evicted,
            "then_waits_for": effect.held_at or None,
        }
        for effect in result.effects
    ]
    return envelope(picture, changes=changes, effects=effects)


def consequences(result: WhatIf) -> str:
    """In one sentence, as for a confirmation."""
    starting = sum(effect.seems_to_start and not effect.was_starting for effect in result.effects)
    evicted = sum(effect.evicted for effect in result.effects)
    others = sum(not (effect.evicted or effect.seems_to_start) for effect in result.effects)
    nobody = "no further job" if any(effect.seems_to_start for effect in result.effects) else "no job"
    parts = [f"lets {units.counted(starting, 'job') if starting else nobody} start now"]
    if evicted:
        parts.append(f"evicts {units.counted(evicted, 'job')}")
    if others:
        parts.append(f"changes the outlook of {units.counted(others, 'other job' if starting or evicted else 'job')}")
    return f"This {units.listed(parts)}." if result.effects else "This changes no job's outlook."


def what_if_lines(result: WhatIf, width: int, cluster_flags: Sequence[str] = ()) -> list[Line]:
    page = Page(width)
    add_what_if(page, result, cluster_flags)
    return page.sheet("").lines()


def add_what_if(page: Page, result: WhatIf, cluster_flags: Sequence[str]) -> None:
    steps = result.steps
    stopped = [step.change.job for step in steps if isinstance(step.change, Stop)]
    if len(stopped) > _MOST_STOPS:
        steps = [step for step in steps if not isinstance(step.change, Stop)]
        jobs = f"{units.counted(len(stopped), 'job')}: {units.first_few(map(str, stopped), most=2)}"
        page.paragraph([("What if you ", "dim"), (f"stop {jobs}", "strong")])
        page.row([("  -o json has the kubectl line for each.", "dim")])
    for step in steps:
        page.paragraph([("What if you ", "dim"), (change_in_words(result.before, step.change), "strong")])
        if command := command_for([step], cluster_flags):
            page.row([("  " + command, "dim")])  # A wrapped line could not be pasted.
    page.row([])
    _add_effects(page, result)


def _add_effects(page: Page, result: WhatIf) -> None:
    page.say(consequences(result), "accent")
    groups = defaultdict[_Group, list[Effect]](list)
    for effect in result.effects:
        groups[_group_of(effect)].append(effect)
    for group, (heading, role) in _HEADINGS.items():
        if not (effects := groups[group]):
            continue
        shown = effects[:_MOST_ROWS]
        page.heading(heading)
        links = [Link("job", effect.view.job.uid) for effect in shown]
        page.table(["", "", "", ""], [_row(result, effect, role) for effect in shown], links)
        if len(effects) > len(shown):
            page.say(f"And {len(effects) - len(shown):,} more; -o json lists them all.", "dim")
    if caveat := _what_was_not_seen(result):
        page.row([])
        page.say(caveat, "warn")


def only_moves(effect: Effect) -> bool:
    """Whether the job waits for the same cause as before, and only its place or its estimate differs."""
    return _group_of(effect) == "move"


def _group_of(effect: Effect) -> _Group:
    if effect.evicted:
        return "evicted"
    if effect.seems_to_start:
        return "start" if effect.starts_now else "seem"
    before, after = (view and view.finding and (view.finding.verdict, view.finding.cause) for view in effect[:2])
    return "move" if before == after and not effect.was_starting else "verdict"


def _row(result: WhatIf, effect: Effect, role: Role) -> list[Line]:
    job = effect.view.job
    before = _in_brief(result.before, effect.before) if effect.before else "not submitted"
    return [
        cell(f"{job.namespace}/{job.name}{units.aside(job.user)}", role),
        cell(asks(job), "dim"),
        cell(before, "dim"),
        cell(f"→ {_afterwards(result, effect)}"),
    ]


def _in_brief(picture: Picture, view: JobView) -> str:
    words, _ = outlook(picture, view, picture.time)
    is_said = view.finding is not None and view.finding.verdict == "unknown"
    return f"{words}, number {view.position}" if view.position and not is_said else words


def _afterwards(result: WhatIf, effect: Effect) -> str:
    picture, view = result.after, effect.after
    if not view:
        return "gone, since nothing makes its pods again"
    if effect.preempted_by:
        return f"preempted by {name_of(picture, effect.preempted_by, beside=view.job)}"
    if effect.seems_to_start:
        return "starts again now" if effect.evicted else "starts now"
    if effect.held_at:
        return f"may still wait for {room_at(picture, effect.held_at)}"
    reasons = "; ".join(text for text, _ in why(picture, view, picture.time) if text)
    return f"{_in_brief(picture, view)}: {reasons}" if reasons else _in_brief(picture, view)


def room_at(picture: Picture, system: str) -> str:
    return "a node" if system == NODES_SYSTEM else f"room under {picture.wording[system].title}"


def _what_was_not_seen(result: WhatIf) -> str:
    sentences = []
    if unchecked := sorted({name for effect in result.effects for name in effect.view.unchecked}):
        sentences.append(f"Not checked: {', '.join(unchecked)}.")
    if any(kind.bulky and not kind.optional for kind, _ in unseen(result.before)):
        sentences.append("Jobs that ktop cannot read may also gain or lose, or take the room first.")
    return units.sentences(*sentences)
