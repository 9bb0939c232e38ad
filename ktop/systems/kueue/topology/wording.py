"""The English for topology-aware scheduling. A slice is called a group, which needs no explaining."""

from typing import ClassVar

from ktop.kube.topology import level_noun
from ktop.model.reasons import Cause, ReasonWithFigures, Terms
from ktop.model.wording import Phrase
from ktop.systems.kueue.topology.facts import DomainFacts
from ktop.systems.kueue.topology.messages import Exclusion, Fitting, NoRoomMessage
from ktop.systems.kueue.topology.request import FlavorRefusal

UNRECORDED_REQUEST = Phrase("the topology that it asks for")
FEATURE_GATES = Phrase("Kueue's feature gates")
LOST_NODE = Phrase("whether a node that has gone is replaced")
UNCHARGED_RESOURCE = Phrase("whether this Kueue looks on the nodes for what it leaves out of quota")


def topology_missing(topology: str, flavor: str) -> Phrase:
    return Phrase(f"topology {topology} of flavor {flavor} does not exist")


class NoDomain(ReasonWithFigures):
    """The finding's holders are those of the best domain."""

    cause: ClassVar[Cause] = "nodes"
    cause_detail: ClassVar[str | None] = "topology"
    facts: DomainFacts

    @property
    def is_lack_of_room(self) -> bool:
        return self.facts.when in ("now", "lasting")

    def brief(self, terms: Terms) -> str:
        facts = self.facts
        needed = terms.amount(facts.resource, facts.needed)
        if not facts.best_leaves:
            return f"no {facts.flavor} node takes it"
        if facts.when == "in-service":
            return "nodes are out of service"
        if _is_scattered(facts):
            return f"only {_fitting(facts)} fit{_in_one(facts.level)}"
        if not facts.level:
            room = terms.number(facts.resource, facts.best_free)
            there_is = {"empty": f"nodes have {room}", "lasting": f"{room} will be free"}.get(
                facts.when, f"{room} free"
            )
            return f"needs {needed}; {there_is}"
        free = "" if facts.when == "empty" else " free"
        return f"no {level_noun(facts.level)} has {needed}{free}"

    def explanation(self, terms: Terms) -> str:
        facts = self.facts
        need = _need(facts, terms)
        if facts.when in ("empty", "in-service"):
            sentences = [f"{need}, but {_room_when_empty(facts, terms)}.", _about_the_nodes(facts)]
        else:
            sentences = [f"{need}.", _room_left(facts, terms)]
        return " ".join(filter(None, [*sentences, _looser(facts)]))


def _in_one(level: str) -> str:
    if not level:
        return ""
    noun = level_noun(level)
    return " on one node" if noun == "node" else f" in one {noun}"


def _need(facts: DomainFacts, terms: Terms) -> str:
    subject = f"Its {facts.pod_set} pods need" if facts.pod_set else "Needs"
    need = f"{subject} {terms.amount(facts.resource, facts.needed)}{_in_one(facts.level) or ' at once'}"
    if facts.has_leader:
        need += f" for a leader and {terms.counted(facts.pods, 'worker')}"
    if layers := [f"every {layer.size} pods{_in_one(layer.topology)}" for layer in facts.slices if layer.size > 1]:
        need += f", with {terms.listed(layers)}"
    return f"{need}, beside its other pods" if facts.pod_set else need


def _is_scattered(facts: DomainFacts) -> bool:
    return facts.best_free >= facts.needed


def _fitting(facts: DomainFacts) -> str:
    """As in "1 of 2 pods"."""
    size = facts.slices[0].size if facts.slices else 1
    if size > 1:
        return f"{facts.fitting // size} of {facts.pods // size} groups"
    return f"{facts.fitting} of {facts.pods} {'workers' if facts.has_leader else 'pods'}"


def _room_for(facts: DomainFacts, terms: Terms) -> str:
    is_in_groups = any(layer.size > 1 for layer in facts.slices)
    if facts.has_leader:
        return f"room for only {_fitting(facts)} beside the leader" if facts.fitting else "no room for them together"
    if is_in_groups:
        return f"room for only {_fitting(facts)}"
    size = terms.amount(facts.resource, facts.per_pod)
    return f"room for only {_fitting(facts)} of {size}" if facts.fitting else f"no room for a pod of {size}"


def _room_when_empty(facts: DomainFacts, terms: Terms) -> str:
    in_service = " in service" if facts.when == "in-service" else ""
    if not facts.best_leaves:
        return f"no node{in_service} of flavor {facts.flavor} both has its topology's labels and suits these pods"
    has = f"the largest {level_noun(facts.level)} has" if facts.level else f"the nodes of flavor {facts.flavor} have"
    room = _room_for(facts, terms) if _is_scattered(facts) else terms.number(facts.resource, facts.best_free)
    return f"{has} {room}{in_service} even when empty"


def _about_the_nodes(facts: DomainFacts) -> str:
    if facts.when == "in-service":
        return "It would fit if the nodes and devices that are out of service came back."
    if facts.is_served_by_a_class:
        return "Those devices come from a DRA driver, and Kueue finds room only in what a node itself lists."
    return "That takes the nodes as they are today."


def _room_left(facts: DomainFacts, terms: Terms) -> str:
    if not facts.best_leaves:
        return f"No node of flavor {facts.flavor} that suits its pods is in service."
    free, best = (terms.number(facts.resource, amount) for amount in (facts.free, facts.best_free))
    is_enough = facts.free >= facts.needed
    if facts.when == "lasting":
        in_all = f"When other jobs end, {'' if is_enough else 'only '}{free} will be free"
    elif facts.free:
        in_all = f"{'' if is_enough else 'Only '}{free} {'is' if free == '1' else 'are'} free"
    else:
        in_all = "None are free"
    if not facts.level or not facts.free:
        scattered = f", but so scattered that there is {_room_for(facts, terms)}" if is_enough else ""
        return f"{in_all} on the nodes of flavor {facts.flavor}{scattered}."
    in_best = f"{in_all}, {'but' if is_enough else 'and'} the best {level_noun(facts.level)} has"
    if _is_scattered(facts):
        return f"{in_best} its {best} so scattered that there is {_room_for(facts, terms)}: {_where(facts, terms)}."
    return f"{in_best} {best}: {_where(facts, terms)}."


def _where(facts: DomainFacts, terms: Terms) -> str:
    if not terms.holder_count:
        return f"{facts.best_domain}, which has no more"
    return f"{facts.best_domain}, where {terms.holders} {'holds' if terms.holder_count == 1 else 'hold'} the rest"


def _looser(facts: DomainFacts) -> str:
    if not facts.fits_wider or facts.pod_set:
        return ""
    if facts.wider_level:
        return f"One {level_noun(facts.wider_level)} would be enough."
    return f"Several {level_noun(facts.level)}s together would be enough."


class ReportedNoDomain(ReasonWithFigures):
    cause: ClassVar[Cause] = "nodes"
    cause_detail: ClassVar[str | None] = "topology"
    message: NoRoomMessage
    level: str
    """The one that the pod set requires, if any."""

    def brief(self, terms: Terms) -> str:
        if not self.message.counts:
            return "no node takes it"
        count = min(self.message.counts, key=lambda count: count.fitting >= count.asked)
        return f"only {count.fitting} of {count.asked} {_unit(count)}s fit{_in_one(self.level)}"

    def explanation(self, terms: Terms) -> str:
        message = self.message
        if not message.counts:
            return "When Kueue last tried, no node in service had the labels of its topology."
        where = f"the best {level_noun(self.level)}" if self.level else "the nodes"
        counts = terms.listed([_reported_count(count, terms) for count in message.counts])
        sentence = f"All its pods must fit at once{_in_one(self.level)}. When Kueue last tried, {where} had room for"
        if not message.exclusions:
            return f"{sentence} {counts}."
        exclusions = terms.listed([_exclusion(each, terms) for each in message.exclusions])
        return f"{sentence} {counts}. Of {terms.counted(message.total_nodes, 'node')}, {exclusions}."


def _unit(count: Fitting) -> str:
    return "group" if count.of_slices else "pod"


def _reported_count(count: Fitting, terms: Terms) -> str:
    asked = terms.counted(count.asked, _unit(count))
    sharing = f" that must each share a {level_noun(count.level)}" if count.level else ""
    return f"{min(count.fitting, count.asked)} of its {asked}{sharing}"


def _exclusion(exclusion: Exclusion, terms: Terms) -> str:
    if exclusion.rule == "resource":
        return f"{exclusion.nodes} had too little {terms.label(exclusion.what)} free"
    if exclusion.rule == "taint":
        return f"{exclusion.nodes} had the taint {exclusion.what}"
    return f"{exclusion.nodes} did not match its node {'affinity' if exclusion.rule == 'affinity' else 'selector'}"


class NoFlavorForTopology(ReasonWithFigures):
    cause: ClassVar[Cause] = "no-flavor"
    cause_detail: ClassVar[str | None] = "topology"
    refusals: tuple[FlavorRefusal, ...]
    others: tuple[str, ...] = ()
    """The flavors that their labels or taints rule out."""
    is_reported: bool = False
    """It comes from Kueue's message, which may leave flavors out."""

    def brief(self, terms: Terms) -> str:
        if level := next((refusal.level for refusal in self.refusals if refusal.level), ""):
            return f"no flavor has a {level_noun(level)} level"
        return f"topology rules out {self.refusals[0].flavor}"

    def explanation(self, terms: Terms) -> str:
        reasons = [f"flavor {refusal.flavor} {_refusal(refusal, terms)}" for refusal in self.refusals]
        reasons += [f"flavor {flavor} does not suit its selector, affinity or tolerations" for flavor in self.others]
        opening = (
            "When Kueue last tried, it found that"
            if self.is_reported
            else f"No kind of node in {terms.queue} suits it:"
        )
        return f"{opening} {'; '.join(reasons)}."


def _refusal(refusal: FlavorRefusal, terms: Terms) -> str:
    if refusal.rule == "only-topology":
        return "takes only pods that ask for a topology, as with the annotation podset-unconstrained-topology"
    if refusal.rule == "no-topology":
        return "has no topology, and its pods ask for one"
    if refusal.rule == "slices-do-not-nest":
        return f"has the levels {terms.listed(refusal.levels)}, and its groups do not nest in that order"
    if refusal.level:
        return f"has no level {refusal.level}, only {terms.listed(refusal.levels)}"
    return "lacks the topology level that its pods ask for"


class NoSingleTopology(ReasonWithFigures):
    cause: ClassVar[Cause] = "no-flavor"
    cause_detail: ClassVar[str | None] = "topology"
    pod_set: str
    has_several: bool

    def brief(self, terms: Terms) -> str:
        return "needs one flavor with a topology"

    def explanation(self, terms: Terms) -> str:
        opening = f"Kueue must place its {self.pod_set} pods in the topology of one flavor"
        if self.has_several:
            return f"{opening}, but {terms.queue} gives what they ask from several flavors that have one."
        return f"{opening}, but they ask for nothing that {terms.queue} gives from such a flavor."
