"""Why no node, or no flavor of node, takes a job's pods."""

from ktop.model.placement import Mismatch
from ktop.model.reasons import NodeFacts, NoFlavor, NoNode
from ktop.report import units
from ktop.report.reasons.words import Wait, Words


def mismatch_in_words(mismatch: Mismatch) -> str:
    match mismatch.rule:
        case "selector":
            return f"node selector {mismatch.what}"
        case "affinity":
            return f"node affinity {mismatch.what}" if mismatch.what else "node affinity"
        case "taint":
            return f"taint {mismatch.what}"
        case "outage":
            return str(mismatch.what)
        case "unhealthy-devices":
            return "unhealthy devices"


def no_flavor(reason: NoFlavor, wait: Wait) -> Words:
    explained = [f"{name}: {mismatch_in_words(mismatch)}" for name, mismatch in reason.flavors if mismatch]
    flavors = "; ".join(explained) or ", ".join(name for name, _ in reason.flavors)
    return Words("no flavor matches", f"No kind of node in {wait.queue} suits it ({flavors}).")


def no_node(reason: NoNode, wait: Wait) -> Words:
    facts = reason.facts
    if not facts:
        return Words("no node takes it", "When last tried, no node took its pods.")
    mismatches = [mismatch_in_words(mismatch) for mismatch, _ in facts.ruled_out]
    with_counts = units.listed(
        f"{mismatch_in_words(mismatch)} ({units.counted(count, 'node')})" for mismatch, count in facts.ruled_out
    )
    if facts.problem == "ruled-out":
        commonest = mismatches[0] if mismatches else ""
        return Words(f"no node: {commonest}", f"No node accepts its pods: they are ruled out by {with_counts}.")
    if facts.problem == "outage":
        commonest = mismatches[0] if mismatches else "down"
        return Words(f"its nodes are {commonest}", f"The nodes that could take it are out of service: {with_counts}.")
    words = _LACK_OF_ROOM[facts.problem](facts)
    if mismatches:
        return Words(words.brief, f"{words.full} Other nodes are ruled out by {with_counts}.")
    return words


def _too_big(facts: NodeFacts) -> Words:
    need = units.amount(facts.resource, facts.need)
    most = units.number(facts.resource, facts.most)
    return Words(f"no node has {need}", f"Each pod needs {need}, and the largest node it may use has {most}.")


def _too_few(facts: NodeFacts) -> Words:
    need = units.amount(facts.resource, facts.need)
    nodes = units.counted(facts.eligible, "node")
    return Words(
        f"nodes hold {facts.fitting} of its {facts.pods} pods",
        f"It needs {facts.pods} pods of {need} together; the {nodes} it may use hold {facts.fitting}.",
    )


def _full(facts: NodeFacts) -> Words:
    free = units.amount(facts.resource, facts.total)
    nodes = units.counted(facts.eligible, "node")
    return Words(
        f"nodes are full ({units.label(facts.resource)})",
        f"The nodes are full: {free} free on the {nodes} it may use; {_what_pods_need(facts)}.",
    )


def _fragmented(facts: NodeFacts) -> Words:
    if facts.fitting:
        brief = f"room for {facts.fitting} of {facts.pods} pods"
    else:
        brief = f"no node has {units.amount(facts.resource, facts.need)} free"
    free = units.amount(facts.resource, facts.total)
    most = units.number(facts.resource, facts.most)
    return Words(brief, f"{free} free, but at most {most} on one node; {_what_pods_need(facts)}.")


def _what_pods_need(facts: NodeFacts) -> str:
    each = f"each pod needs {units.number(facts.resource, facts.need)}"
    return f"{each}, and {facts.pods} must start together" if facts.pods > 1 else each


_LACK_OF_ROOM = {"too-big": _too_big, "too-few": _too_few, "full": _full, "fragmented": _fragmented}
