"""Each waiting job's place in its queue, with the values that put it there."""

from collections import Counter
from collections.abc import Iterable

from ktop.model.queues import OrderKey, QueuePosition
from ktop.systems.volcano.gang import Gang
from ktop.systems.volcano.limits import Limits
from ktop.systems.volcano.queue_rows import queue_key


def numbered_positions(limits: Limits, waiting: Iterable[Gang]) -> dict[str, QueuePosition]:
    """By job. The enqueued are ahead of all that are not, and a job with several gangs stands where its first does."""
    positions: dict[str, QueuePosition] = {}
    lengths = Counter[str]()
    for gang in sorted(waiting, key=lambda gang: (not gang.is_enqueued, limits.job_order(gang))):
        if gang.job not in positions:
            lengths[gang.queue] += 1
            positions[gang.job] = QueuePosition(queue_key(gang.queue), lengths[gang.queue], _order_keys(limits, gang))
    return positions


def _order_keys(limits: Limits, gang: Gang) -> tuple[OrderKey, ...]:
    by_plugin = {
        "priority": OrderKey("priority", gang.priority),
        "gang": OrderKey("gang-readiness", int(gang.is_ready)),
        "drf": OrderKey("share", limits.dominant_share(gang.allocated)),
    }
    enqueued = OrderKey("enqueued", 0 if gang.is_enqueued else 1)
    return enqueued, *(by_plugin[plugin] for plugin in limits.policy.job_order), OrderKey("queued-at", gang.created)
