"""Events: warnings, and the few others that say why something waits."""

from msgspec import field
from msgspec.structs import replace

from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, OwnerReference, Record, Timestamp, Wire, reference, seconds, shared
from ktop.kube.refusal import parse_refusal

SCALE_UP = ("TriggeredScaleUp", "Nominated")
AUTOSCALER_REASONS = (*SCALE_UP, "NotTriggerScaleUp")
_TELLING = (*AUTOSCALER_REASONS, "Unschedulable", "Evict", "Preempted")
# Most of a cluster's events by volume. Field selectors cannot say "or", so these are ruled out one by one.
_ROUTINE = (
    "Scheduled Pulling Pulled Created Started Killing SuccessfulCreate SuccessfulDelete Completed Suspended Resumed "
    "CreatedWorkload FinishedWorkload ScalingReplicaSet"
)


class Series(Wire):
    count: int = 0
    last_observed_time: Timestamp = None


class EventObject(Object):
    type: str = ""
    reason: str = ""
    message: str = ""
    involved_object: OwnerReference | None = None
    count: int = 0
    series: Series | None = None
    last_timestamp: Timestamp = None
    event_time: Timestamp = None
    note: str = ""
    regarding: OwnerReference = field(default_factory=OwnerReference)


class Event(Record):
    """Its `meta.owner` is the object that it is about."""

    meta: Meta
    warning: bool
    reason: str
    text: str
    time: float
    count: int
    is_refusal: bool


def last_seen(wire: EventObject) -> float:
    observed = wire.series and wire.series.last_observed_time
    return seconds(observed or wire.last_timestamp or wire.event_time or wire.metadata.creation_timestamp)


def _read(wire: EventObject, meta: Meta) -> Event | None:
    about, series = wire.involved_object or wire.regarding, wire.series or Series()
    if (wire.type != "Warning" and wire.reason not in _TELLING) or about.kind == "Workload" or not about.uid:
        return None
    text = (wire.message or wire.note).removeprefix("(combined from similar events): ")
    return Event(
        replace(meta, owner=reference(about.uid, about.api_version, about.kind, about.name)),
        wire.type == "Warning",
        shared(wire.reason),
        text,
        last_seen(wire),
        series.count or wire.count or 1,
        wire.type == "Warning" and parse_refusal(text) is not None,
    )


EVENTS = Kind(
    "",
    "Event",
    "events",
    EventObject,
    _read,
    gives="refusals word for word, and jobs of unknown kinds that have no pod",
    indexes={"autoscaler": lambda event: event.reason in AUTOSCALER_REASONS or None},
    refers_to=lambda event: ("resourcequotas",) if event.is_refusal and "exceeded quota: " in event.text else (),
    role="part",
    bulky=True,
    # A Workload's events repeat its conditions.
    field_selector=",".join(["involvedObject.kind!=Workload", *(f"reason!={r}" for r in _ROUTINE.split())]),
)
