"""What the pickers offer, and how typing narrows it."""

from collections.abc import Sequence

from ktop.model.queues import QueueKey
from ktop.monitor.picture import Picture
from ktop.report import units
from ktop.report.names import queue_title
from ktop.report.sheet import Link, Sheet

ALL_NAMESPACES = "(all namespaces)"


def namespaces(picture: Picture) -> list[str]:
    known = {view.job.namespace for view in picture.jobs.values()}
    known |= {key.namespace for key in picture.queues}
    known.add(picture.origin.namespace)
    return [ALL_NAMESPACES, *sorted(known - {""})]


def bars(picture: Picture, shown: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    """Each choice, with the resources that have a bar once it is made. The last bar cannot be hidden."""
    choices = {}
    for resource in shown:
        others = tuple(other for other in shown if other != resource)
        choices[f"hide {resource}"] = others or shown
    known = {units.column_of(meter.resource) for queue in picture.queues.values() for meter in queue.meters}
    for resource in sorted(known - set(shown)):
        choices[f"show {resource}"] = (*shown, resource)
    return choices


def queues(picture: Picture) -> dict[str, QueueKey]:
    return {queue_title(key): key for key in sorted(picture.queues)}


def narrowed(choices: Sequence[str], typed: str) -> list[str]:
    """Those that have every typed word: an exact match first, then those that start with the first word."""
    words = typed.lower().split()
    if not words:
        return list(choices)
    matching = [choice for choice in choices if all(word in choice.lower() for word in words)]
    return sorted(matching, key=lambda choice: (choice != typed, not choice.lower().startswith(words[0])))


def choice_list(title: str, choices: Sequence[str], typed: str, free_text: bool) -> Sheet:
    """With `free_text`, what is typed is itself a choice."""
    typed = typed.strip()
    rows = narrowed(choices, typed)
    if free_text and typed and typed not in rows:
        rows.append(typed)
    return Sheet(title, [Link("choice", row) for row in rows], draw=lambda index: [(rows[index], "")], header=[])
