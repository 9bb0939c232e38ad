"""Why no node takes a pod that other pods or a volume keep off some nodes."""

from ktop.model import tie_reasons
from ktop.model.reasons import NodeFacts
from ktop.model.tie_reasons import KeptOff
from ktop.report import units
from ktop.report.reasons.words import Wait, Words


def kept_off(reason: KeptOff, facts: NodeFacts, of_room: Words, wait: Wait) -> Words:
    """`of_room` is what would be said of the nodes' room alone."""
    match reason:
        case tie_reasons.ByVolume():
            return _by_volume(reason, facts, of_room)
        case tie_reasons.ByAffinity():
            return _by_affinity(reason, facts, of_room, wait)
        case tie_reasons.BySpread():
            return _by_spread(reason, facts)
        case tie_reasons.ByClaimInUse():
            users = f", and {_others(reason, wait)} has it" if reason.by else ""
            full = f"Its volume {reason.subject} can be used by only one pod at a time{users}."
            return Words(f"volume {reason.subject} is in use", full)
        case tie_reasons.ByHostPort():
            return _by_port(reason, facts, wait)
    return _by_anti_affinity(reason, facts, wait)


def _domain(reason: KeptOff) -> str:
    name = reason.topology_key.rpartition("/")[2]
    return "node" if name in ("hostname", "") else name


def _others(reason: KeptOff, wait: Wait) -> str:
    own = wait.view.job.uid
    return units.first_few((("its own pods" if uid == own else wait.name_of(uid)) for uid in reason.by), 3)


def _nodes_that_suit_it(count: int, facts: NodeFacts) -> str:
    if facts.eligible == 1:
        return "the one node that suits it"
    if count == facts.eligible:
        return f"all {count} nodes that suit it"
    return f"{count} of the {facts.eligible} nodes that suit it"


def _the_rest(reason: KeptOff, facts: NodeFacts) -> str:
    return " The others lack room for it, or another rule keeps it off them." if reason.nodes < facts.eligible else ""


def _is_only_its_own(reason: KeptOff, wait: Wait) -> bool:
    return reason.is_among_its_own and set(reason.by) <= {wait.view.job.uid}


def _one_each(reason: KeptOff, facts: NodeFacts, because: str = "") -> Words:
    domain = _domain(reason)
    verb = "suits" if reason.domains == 1 else "suit"
    full = f"Each of its pods needs a {domain} of its own{because}, and only {reason.domains} {verb} it"
    if facts.pods > reason.domains:
        full += f"; {facts.pods} must start together"
    elif reason.nodes < facts.eligible:
        full = f"Each of its pods needs a {domain} of its own{because}, and too few of the {reason.domains} have room"
    return Words(f"each pod needs its own {domain}", f"{full}.")


def _by_port(reason: KeptOff, facts: NodeFacts, wait: Wait) -> Words:
    if _is_only_its_own(reason, wait):
        return _one_each(reason, facts, f" for port {reason.subject}")
    where = _nodes_that_suit_it(reason.nodes, facts)
    full = f"Port {reason.subject} is in use on {where}, by {_others(reason, wait)}.{_the_rest(reason, facts)}"
    return Words(f"port {reason.subject} is in use", full)


def _by_anti_affinity(reason: KeptOff, facts: NodeFacts, wait: Wait) -> Words:
    if _is_only_its_own(reason, wait):
        return _one_each(reason, facts)
    domain, others = _domain(reason), _others(reason, wait)
    rule = f"It may not share a {domain} with {others}"
    if reason.kind == "repelled":
        rule = f"The pods of {others} allow no pod like it in their {domain}"
    full = f"{rule}, which rules out {_nodes_that_suit_it(reason.nodes, facts)}.{_the_rest(reason, facts)}"
    return Words(f"may not share a {domain} with {others}", full)


def _by_spread(reason: KeptOff, facts: NodeFacts) -> Words:
    domain = _domain(reason)
    rule = f"Its pods must be spread so that no {domain} has over {reason.max_skew} more than another"
    if reason.nodes:
        outcome = f"which rules out {_nodes_that_suit_it(reason.nodes, facts)}.{_the_rest(reason, facts)}"
    else:
        outcome = f"which leaves room for {facts.fitting} of the {facts.pods} that must start together."
    return Words(f"must spread over {domain}s", f"{rule}, {outcome}")


def _what_the_node_has(facts: NodeFacts) -> str:
    free = "" if facts.problem in ("too-big", "too-few") else " free"
    need = units.number(facts.resource, facts.need * facts.pods)
    return f"which has {units.amount(facts.resource, facts.most)}{free} of the {need} that it needs"


def _lacks_room_on_one_node(reason: KeptOff, facts: NodeFacts) -> bool:
    return bool(reason.tied_to) and facts.eligible == 1 and facts.most < facts.need * facts.pods


def _by_affinity(reason: KeptOff, facts: NodeFacts, of_room: Words, wait: Wait) -> Words:
    domain = _domain(reason)
    if reason.is_among_its_own:
        full = f"Its {facts.pods} pods must share a {domain}, and the best one has room for {facts.fitting}."
        return Words(f"no {domain} holds its {facts.pods} pods", full)
    if not reason.by:
        wanted = f"a pod labelled {reason.subject}" if reason.subject else "another of its pods"
        return Words("waits for a pod to join", f"It must share a {domain} with {wanted}, and none is running.")
    others = _others(reason, wait)
    brief, rule = f"no room beside {others}", f"It must share a {domain} with {others}"
    if not facts.eligible:
        return Words(brief, f"{rule}, and no node there suits it.")
    if _lacks_room_on_one_node(reason, facts):
        return Words(brief, f"{rule}, so it is tied to node {reason.tied_to}, {_what_the_node_has(facts)}.")
    return Words(brief, f"{rule}, which leaves it {units.counted(facts.eligible, 'node')}. {of_room.full}")


def _by_volume(reason: KeptOff, facts: NodeFacts, of_room: Words) -> Words:
    volume = f"volume {reason.subject}".strip()
    if not reason.domains:
        return Words(f"no node reaches its {volume}", f"Its {volume} cannot be reached from any of the nodes.")
    if _lacks_room_on_one_node(reason, facts):
        full = f"Its {volume} is on node {reason.tied_to}, {_what_the_node_has(facts)}."
        return Words(f"its volume is on {reason.tied_to}", full)
    where = f"is on node {reason.tied_to}" if reason.tied_to else f"can be reached from only {reason.domains} nodes"
    return Words(of_room.brief, f"Its {volume} {where}. {of_room.full}")
