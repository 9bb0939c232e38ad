"""Which accelerators a job holds: their resource and their flavor."""

from collections.abc import Iterable
from typing import NamedTuple

from ktop.kube.accelerators import is_accelerator
from ktop.kube.quantity import Amounts
from ktop.model.job import Job
from ktop.monitor.picture import JobView


class Charge(NamedTuple):
    """What a queue counts accelerators under."""

    resource: str
    flavor: str | None


def accelerators_in(amounts: Amounts) -> dict[str, int]:
    return {resource: amount for resource, amount in amounts.items() if amount and is_accelerator(resource)}


def asks_for_accelerators(views: Iterable[JobView]) -> bool:
    return any(accelerators_in(view.job.requests) for view in views)


def charges_of(job: Job) -> dict[Charge, int]:
    """The accelerators that a system with flavors has reserved for it."""
    charges: dict[Charge, int] = {}
    for admission in job.admissions:
        for reservation in admission.reserved:
            if is_accelerator(reservation.resource):
                charge = Charge(reservation.resource, reservation.flavor)
                charges[charge] = charges.get(charge, 0) + reservation.amount
    return charges


def flavor_of(job: Job, resource: str) -> str | None:
    """None if it has no flavor of that resource, or several."""
    flavors = [charge.flavor for charge in charges_of(job) if charge.resource == resource]
    return flavors[0] if len(flavors) == 1 else None


def accelerator_resources(job: Job) -> list[str]:
    """Devices that are claimed through DRA have a resource's name only in their queue."""
    return sorted(accelerators_in(job.requests) or {charge.resource for charge in charges_of(job)})


def sole_charge(job: Job) -> Charge | None:
    """None if it has accelerators of several resources, since its figures do not say which of them is idle."""
    resources = accelerator_resources(job)
    return Charge(resources[0], flavor_of(job, resources[0])) if len(resources) == 1 else None
