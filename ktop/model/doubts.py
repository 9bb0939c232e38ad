"""Why a verdict is `unknown`: what ktop cannot read, or does not model."""

from typing import Any

from ktop.kube.kind import Kind
from ktop.kube.meta import Record
from ktop.kube.shape import SchedulingRule
from ktop.model.devices.inventory import DeviceRule
from ktop.model.wording import Phrase


class CannotRead(Record):
    what: Kind[Any] | Phrase
    hides_the_system: bool = False
    """Nothing at all can be said for this system, so its finding counts only if the job waits nowhere further out."""


class NotModelled(Record):
    what: SchedulingRule | DeviceRule | Phrase


class MayAddNodes(Record):
    """Today's nodes prove nothing."""

    has_autoscaler: bool
    """False when there is no sign of one, and yet ktop cannot read enough to rule one out."""


class NodesStarting(Record):
    """Nodes that seem not to have finished starting could take the job."""


class SchedulingGate(Record):
    name: str


class RunsElsewhere(Record):
    """Its pods are in another cluster."""


class Contradicted(Record):
    """The finding's witness runs, although the rule says that it cannot."""


class Unexplained(Record):
    """ktop finds nothing in the job's way, and yet whoever must act is at work and has not let it through."""

    was_refused: bool


Doubt = (
    CannotRead | NotModelled | MayAddNodes | NodesStarting | SchedulingGate | RunsElsewhere | Contradicted | Unexplained
)
