"""Events: warnings, and the few others that say why something waits."""

from dataclasses import dataclass

from msgspec import field
from msgspec.structs import replace

from ktop.kube.autoscaling import AUTOSCALER_REASONS, is_from_autoscaler
from ktop.kube.kind import Kind
from ktop.kube.meta import Meta, Object, OwnerReference, Record, Timestamp, Wire, reference, seconds, shared
from ktop.kube.refusal import refusal_in

# The events of these controllers may quote what a container or spark-submit printed.
_GROUPS_THAT_QUOTE_OUTPUT = ("argoproj.io", "tekton.dev", "sparkoperator.k8s.io")


@dataclass(frozen=True)
class EventFilter:
    """Which events ktop keeps. Every warning and every refusal is kept, unless it is about an ignored kind."""

    kept_reasons: tuple[str, ...] = ()
    """Of the events that are not warnings and yet say why something waits."""
    routine_reasons: tuple[str, ...] = ()
    """Of frequent events that say nothing, which the server is asked not to send."""
    ignored_kinds: tuple[tuple[str, str], ...] = ()
    """By group and kind."""

    def __add__(self, other: "EventFilter") -> "EventFilter":
        return EventFilter(
            self.kept_reasons + other.kept_reasons,
            self.routine_reasons + other.routine_reasons,
            self.ignored_kinds + other.ignored_kinds,
        )

    def keeps(self, event: "Event") -> bool:
        about = event.meta.owner
        if about and (about.group, about.kind) in self.ignored_kinds:
            return False
        return event.warning or event.is_refusal or event.reason in self.kept_reasons

    @property
    def field_selector(self) -> str:
        """A field selector cannot say "or", so it rules reasons out one by one, and a kind whatever its group."""
        kinds = [f"involvedObject.kind!={kind}" for _, kind in self.ignored_kinds]
        return ",".join(kinds + [f"reason!={reason}" for reason in self.routine_reasons])


KUBERNETES_EVENTS = EventFilter(
    kept_reasons=(*AUTOSCALER_REASONS, "Preempted"),
    routine_reasons=(
        "Scheduled", "Pulling", "Pulled", "Created", "Started", "Killing", "SuccessfulCreate", "SuccessfulDelete",
        "Completed", "Suspended", "Resumed", "ScalingReplicaSet",
    ),
)  # fmt: skip


class Series(Wire):
    count: int = 0
    last_observed_time: Timestamp = None


class Source(Wire):
    component: str = ""


class EventObject(Object):
    source: Source | None = None
    reporting_component: str = ""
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
    reporting_controller: str = ""
    deprecated_source: Source | None = None
    deprecated_count: int = 0
    deprecated_last_timestamp: Timestamp = None


class Event(Record):
    """Its `meta.owner` is the object that it is about."""

    meta: Meta
    warning: bool
    reason: str
    text: str
    time: float
    count: int
    is_refusal: bool
    source: str = ""
    """The component that reported it."""


def last_seen(wire: EventObject) -> float:
    observed = wire.series and wire.series.last_observed_time
    last = wire.last_timestamp or wire.deprecated_last_timestamp
    return seconds(observed or last or wire.event_time or wire.metadata.creation_timestamp)


def _read(wire: EventObject, meta: Meta) -> Event | None:
    about, series = wire.involved_object or wire.regarding, wire.series or Series()
    if not about.uid:
        return None
    text = (wire.message or wire.note).removeprefix("(combined from similar events): ")
    subject = reference(about.uid, about.api_version, about.kind, about.name)
    source = wire.reporting_component or wire.reporting_controller
    source = source or (wire.source or wire.deprecated_source or Source()).component
    is_warning = wire.type == "Warning"
    # The kubelet creates no pods, and its events quote the output of probes and hooks.
    refusal = "" if source == "kubelet" else refusal_in(text)
    if subject.group in _GROUPS_THAT_QUOTE_OUTPUT or (refusal and not is_warning):
        # The wire is what a recording stores.
        text = wire.message = refusal
        wire.note = ""
    return Event(
        meta=replace(meta, owner=subject),
        warning=is_warning,
        reason=shared(wire.reason),
        text=text,
        time=last_seen(wire),
        count=series.count or wire.count or wire.deprecated_count or 1,
        is_refusal=bool(refusal),
        source=shared(source),
    )


EVENTS = Kind(
    group="",
    name="Event",
    plural="events",
    wire=EventObject,
    read=_read,
    gives="refusals word for word, and jobs of unknown kinds that have no pod",
    indexes={"autoscaler": lambda event: is_from_autoscaler(event.reason, event.source) or None},
    refers_to=lambda event: ("resourcequotas",) if event.is_refusal and "exceeded quota: " in event.text else (),
    role="part",
    bulky=True,
)
