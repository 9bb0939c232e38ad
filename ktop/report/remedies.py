"""Remedies in words, as lines of a page and as JSON."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from ktop.monitor.picture import Picture
from ktop.monitor.remedies.case import Who
from ktop.monitor.remedies.remedy import Remedies, Remedy, Untried, who_makes
from ktop.monitor.what_if.changes import Change, SetQuota, Stop, Uncordon, arguments_of
from ktop.report import units
from ktop.report.changes import changes_in_words, command_for
from ktop.report.json_report import Json
from ktop.report.names import name_of
from ktop.report.sheet import Link, Page, Scene
from ktop.report.text import Line

_MOST_NAMED = 2
_WHO: Mapping[Who, str] = {"you": "You can ", "holder": "A holder can ", "admin": "An admin can "}
_INDENT = 2
_UNTRIED: Mapping[Untried, str] = {
    "job": "changing the job, whose kind ktop does not read",
    "holders": "stopping the holders that ktop cannot read",
    "quota": "what depends on a quota that ktop cannot read",
    "nodes": "what depends on the nodes, whose use ktop cannot read",
    "unknown": "changes after which ktop could not tell whether it starts",
    "more": "further changes, since the search is bounded; `ktop what-if` tries any",
}


class ShownRemedy(NamedTuple):
    """What the keys need of the remedy under the cursor."""

    changes: tuple[Change, ...]
    command: str | None


def remedy_in_words(picture: Picture, remedy: Remedy, names_its_job: bool = False) -> str:
    """What to do, what then happens to the job, and who else gains or loses."""
    action = _action(picture, remedy, subject="" if names_its_job else remedy.uid)
    sentences = [f"{action[0].upper()}{action[1:]}."]
    if remedy.uid:
        job = name_of(picture, remedy.uid) if names_its_job and remedy.who != "you" else "It"
        caveat = f", as far as ktop can see (not checked: {', '.join(remedy.unchecked)})" if remedy.unchecked else ""
        sentences.append(f"{job} then starts {'now' if remedy.starts_now else 'in its turn'}{caveat}.")
    if remedy.gains:
        sentences.append(f"That {'also ' if remedy.uid else ''}frees {_names(picture, remedy.gains)}.")
    if remedy.loses:
        sentences.append(f"That sets back {_names(picture, remedy.loses)}.")
    return units.sentences(*sentences)


def _changes(picture: Picture, remedy: Remedy, subject: str) -> str:
    parts = []
    for _, group in groupby(remedy.changes, key=_said_together):
        parts.append(changes_in_words(picture, list(group), subject))
    return ", and ".join(dict.fromkeys(parts))


def _action(picture: Picture, remedy: Remedy, subject: str) -> str:
    action = _changes(picture, remedy, subject)
    needs_a_new_job = any(not step.commands and who_makes([step.change]) == "you" for step in remedy.steps)
    return f"{action}, which means submitting it again" if needs_a_new_job else action


def _said_together(change: Change) -> object:
    if isinstance(change, SetQuota):
        return change.line.queue
    return type(change) if isinstance(change, Stop | Uncordon) else change.arguments


def _names(picture: Picture, uids: Sequence[str]) -> str:
    return units.first_few((name_of(picture, uid) for uid in uids), most=_MOST_NAMED)


def untried_in_words(remedies: Remedies) -> str:
    return f"Not tried: {'; '.join(_UNTRIED[gap] for gap in remedies.untried)}." if remedies.untried else ""


def remedy_in_brief(picture: Picture, remedy: Remedy) -> str:
    """It starts in lower case, as the other changes that `w` offers do."""
    return f"{_changes(picture, remedy, subject=remedy.uid)}: starts {'now' if remedy.starts_now else 'in its turn'}"


def _add_remedy(page: Page, picture: Picture, remedy: Remedy, cluster_flags: Sequence[str]) -> None:
    words = remedy_in_words(picture, remedy)
    line: Line = [(_WHO[remedy.who], "title"), (words[0].lower() + words[1:], "")]
    page.paragraph(line, link_to(remedy, cluster_flags), indent=_INDENT)


def link_to(remedy: Remedy, cluster_flags: Sequence[str]) -> Link:
    return Link("remedy", ShownRemedy(tuple(remedy.changes), command_for(remedy.steps, cluster_flags)))


def add_remedies_in_brief(page: Page, scene: Scene, remedies: Sequence[Remedy]) -> None:
    for remedy in remedies:
        _add_remedy(page, scene.picture, remedy, scene.cluster_flags)


def add_remedies(page: Page, picture: Picture, remedies: Remedies, cluster_flags: Sequence[str] = ()) -> None:
    if remedies.found:
        page.heading("What would get it started")
    for remedy in remedies.found:
        _add_remedy(page, picture, remedy, cluster_flags)
        if command := command_for(remedy.steps, cluster_flags):
            page.row([(" " * _INDENT + command, "dim")])  # A wrapped line could not be pasted.
    page.say(untried_in_words(remedies), "dim")


def remedy_json(
    picture: Picture, remedy: Remedy, cluster_flags: Sequence[str] = (), names_its_job: bool = False
) -> Json:
    return {
        "text": remedy_in_words(picture, remedy, names_its_job),
        "who": remedy.who,
        "what_if": arguments_of(remedy.changes),
        "command": command_for(remedy.steps, cluster_flags),
        "starts_now": remedy.starts_now and not remedy.unchecked,
    }


def remedies_json(picture: Picture, remedies: Remedies, cluster_flags: Sequence[str] = ()) -> Json:
    """The fields that `why` adds to a job."""
    return {
        "remedies": [remedy_json(picture, remedy, cluster_flags) for remedy in remedies.found],
        "not_tried": [_UNTRIED[gap] for gap in remedies.untried],
    }
