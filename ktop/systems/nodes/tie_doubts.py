"""Where ktop's reading of the rules between pods is not certain, or is not the scheduler's."""

from collections.abc import Iterable, Sequence

from ktop.kube.shape import PodBatch, SchedulingRule, Shape
from ktop.kube.ties import Tie
from ktop.kube.unschedulable import is_about_claim_in_use, is_about_volume_nodes, rules_named_in, waits_for_own_claim
from ktop.model.doubts import NotModelled
from ktop.model.gang_packing import merged
from ktop.model.job import NextPods
from ktop.model.neighbours import Neighbours
from ktop.model.packing import pack_gang
from ktop.model.placement import Placement
from ktop.model.system import UNSEEN
from ktop.model.volumes import PodVolumes
from ktop.systems.nodes import wording
from ktop.systems.nodes.scheduler import NodeScheduler, PendingPods
from ktop.systems.nodes.tie_findings import RULE_OF, keeping


class TieDoubts:
    """It remembers its answers, so make a new one for each judgement."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._is_placeable: dict[NextPods, bool] = {}
        self._in_the_way: dict[Shape, set[SchedulingRule]] = {}

    def about_being_stuck(self, pods: NextPods, end: NodeScheduler) -> NotModelled | None:
        """Affinity or spread may be met for a while, by pods that will end or that have yet to be placed."""
        if all(tie.is_settled for tie in _ties_of(pods.needed)):
            return None
        at_best = PendingPods(UNSEEN, keeping(merged(pods.needed), lambda tie: tie.is_settled))
        return NotModelled(wording.OTHER_PODS_MOVING) if end.fits_alone(at_best) else None

    def about_starting(self, pods: NextPods, end: NodeScheduler) -> NotModelled | None:
        """For a gang, that each rule leaves room for it does not show that all of them together do."""
        ties = _ties_of(pods.needed)
        if not ties or sum(batch.pods for batch in pods.needed) == 1:
            return None
        if pods not in self._is_placeable:
            rooms = (end.room_for(batch.shape) for batch in pods.needed)
            self._is_placeable[pods] = end.fits(PendingPods(UNSEEN, pods.needed)) or any(
                pack_gang(pods.needed, self._placement.eligible, room) is not None for room in rooms
            )
        return None if self._is_placeable[pods] else NotModelled(RULE_OF[ties[0].kind])

    def unreproduced_in(
        self, message: str, shapes: Iterable[Shape], volumes: Sequence[PodVolumes]
    ) -> list[SchedulingRule]:
        """The rules that the scheduler names, and that ktop does not find in the way on any node."""
        # Whether a pod's own claim can be made is for the quotas to say.
        if waits_for_own_claim(message) or not (named := rules_named_in(message)):
            return []
        reproduced: set[SchedulingRule] = set()
        for shape in shapes:
            if shape not in self._in_the_way:
                self._in_the_way[shape] = self._rules_in_the_way(shape)
            reproduced |= self._in_the_way[shape]
        is_evaluated = is_about_volume_nodes(message) or is_about_claim_in_use(message)
        if not is_evaluated or any(each.is_unread for each in volumes):
            reproduced.discard(SchedulingRule.VOLUMES)
        return [rule for rule in named if rule not in reproduced]

    def _rules_in_the_way(self, shape: Shape) -> set[SchedulingRule]:
        placement, constraints = self._placement, shape.constraints
        rules = set() if constraints.volume_nodes is None else {SchedulingRule.VOLUMES}
        if not (ties := shape.ties):
            return rules
        neighbours = Neighbours(placement.free)
        for node in placement.eligible(constraints):
            rules.update(RULE_OF[tie.kind] for tie in neighbours.objections(node, ties))
        # The scheduler also names these for a node that lacks their label.
        for tie in ties.beside + ties.spread:
            if any(tie.topology.key not in node.meta.labels for node in placement.nodes.values()):
                rules.add(RULE_OF[tie.kind])
        return rules


def _ties_of(batches: Iterable[PodBatch]) -> list[Tie]:
    return [tie for batch in batches if batch.shape.ties for tie in batch.shape.ties.all]
