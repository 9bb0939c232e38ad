"""How much quota a job lacks, either now or for good."""

from collections.abc import Sequence
from itertools import groupby

from ktop.model.reasons import ExceedsQuota, QuotaInUse, Shortage
from ktop.report import units
from ktop.report.reasons.words import Wait, Words


def quota_in_use(reason: QuotaInUse, wait: Wait) -> Words:
    shortfall = wait.finding.shortfall
    if not shortfall:
        resources = ", ".join(reason.resources) or "quota"
        return Words(f"short of {resources}", f"When last tried, {wait.queue} was short of {resources}.")

    leading = _leading(shortfall)
    lacking = units.amount(units.base_resource(leading.resource), leading.amount)
    brief = f"{lacking} short{' (limits)' if leading.resource.startswith('limits.') else _in_flavor(leading)}"
    if wait.finding.evidence == "reported":
        brief = f"was {brief}"

    main, *others = _by_resource(shortfall)
    sentences = [_need_and_available(main)]
    if others:
        amounts = (units.amount(closest.resource, closest.amount) for closest, *_ in others)
        sentences.append(f"It is also {units.listed(amounts)} short.")
    sentences.append(_borrowing_or_lending(main[0], wait))
    return Words(brief, units.sentences(*sentences))


def exceeds_quota(reason: ExceedsQuota, wait: Wait) -> Words:
    leading = _leading(reason.excess) if reason.excess else None
    if not leading or leading.need is None:
        return Words(f"bigger than {wait.queue}", f"It asks for more than {wait.queue} can ever hold.")
    need = units.amount(leading.resource, leading.need)
    most = units.number(leading.resource, leading.need - leading.amount)
    queue = leading.where or wait.queue
    note = units.aside(reason.note)
    return Words(
        f"asks {need}; {most} at most in {queue}",
        f"Asks {need}{_in_flavor(leading)}; {queue} can reach at most {most}, even when empty{note}.",
    )


def _leading(shortages: Sequence[Shortage]) -> Shortage:
    """The one to name first: the scarcest kind of resource, in the flavor that comes closest."""
    return min(shortages, key=lambda each: (units.rank(each.resource), each.amount, each.resource))


def _by_resource(shortages: Sequence[Shortage]) -> list[list[Shortage]]:
    """The scarcest kind of resource comes first, and within each the flavor that comes closest."""
    ordered = sorted(shortages, key=lambda each: (units.prominence(each.resource), each.amount))
    return [list(flavors) for _, flavors in groupby(ordered, key=lambda each: each.resource)]


def _in_flavor(shortage: Shortage) -> str:
    """A flavor that is named after the resource, as in "4 GPU (gpu)", adds nothing."""
    is_an_echo = (shortage.flavor or "").casefold() == units.label(shortage.resource).casefold()
    return "" if is_an_echo else units.aside(shortage.flavor)


def _available(shortage: Shortage) -> str:
    return units.number(shortage.resource, (shortage.need or 0) - shortage.amount)


def _need_and_available(flavors: Sequence[Shortage]) -> str:
    """The shortages are all of one resource."""
    closest = flavors[0]
    if closest.need is None:
        return f"Was {units.amount(closest.resource, closest.amount)} short{_in_flavor(closest)} when last tried."
    need = units.amount(closest.resource, closest.need)
    if len(flavors) > 1:
        in_each = ", ".join(_available(shortage) + units.aside(shortage.flavor) for shortage in flavors)
        return f"Needs {need}; available: {in_each}."

    available = "none" if closest.need == closest.amount else _available(closest)
    is_plural = available.isdecimal() and available != "1"  # One says "3 are", but "512Mi is".
    verb = "are" if is_plural else "is"
    where = f" in {closest.where}" if closest.where else ""
    return f"Needs {need}{_in_flavor(closest)}; {available} {verb} available{where}."


def _borrowing_or_lending(shortage: Shortage, wait: Wait) -> str:
    """Explains why what is available differs from the queue's own quota less its use."""
    queue = wait.picture.queues.get(wait.view.queue) if wait.view.queue else None
    if not queue or not queue.parent or not shortage.flavor:
        return ""
    resource = shortage.resource
    meter = next((each for each in queue.meters if (each.resource, each.flavor) == (resource, shortage.flavor)), None)
    if not meter or meter.used is None or meter.quota is None:
        return ""
    own = units.number(resource, meter.quota)
    if meter.used > meter.quota:
        borrowed = units.number(resource, meter.used - meter.quota)
        return f"{queue.key.name} uses its own {own} and borrows {borrowed} from {queue.parent.name}."
    if meter.quota - meter.used > (meter.available or 0):
        used = units.number(resource, meter.used)
        return f"{queue.key.name} uses {used} of its own {own}; the rest is lent within {queue.parent.name}."
    return ""
