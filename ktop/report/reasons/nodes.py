"""Why no node, or no flavor of node, takes a job's pods."""

from ktop.kube.dra.names import class_named_by
from ktop.kube.quantity import is_extended
from ktop.kube.selectors import Requirement
from ktop.model.placement import Mismatch
from ktop.model.reasons import NodeFacts, NoFlavor, NoNode
from ktop.model.tie_reasons import KeptOff
from ktop.report import units
from ktop.report.reasons.ties import kept_off
from ktop.report.reasons.words import Wait, Words

_AS_THEY_ARE = "That is on today's nodes, with no sign that anything adds nodes."


def mismatch_in_words(mismatch: Mismatch) -> str:
    match mismatch.rule:
        case "selector":
            if isinstance(mismatch.what, Requirement) and mismatch.what.operator == "Exists":
                return f"lack of the label {mismatch.what.key}"  # Its affinity or spread needs that.
            return f"node selector {mismatch.what}"
        case "affinity":
            return f"node affinity {mismatch.what}" if mismatch.what else "node affinity"
        case "taint":
            return f"taint {mismatch.what}"
        case "outage":
            return str(mismatch.what)
        case "unhealthy-devices":
            return "unhealthy devices"
        case "claimed-devices":
            return "too few devices of the kind that it claims"
        case "device-plugin":
            if device_class := class_named_by(str(mismatch.what)):
                return f"no {device_class} devices reported by their driver"
            return f"no {mismatch.what} reported by the device plugin"


def no_flavor(reason: NoFlavor, wait: Wait) -> Words:
    explained = [f"{name}: {mismatch_in_words(mismatch)}" for name, mismatch in reason.flavors if mismatch]
    flavors = "; ".join(explained) or ", ".join(name for name, _ in reason.flavors)
    return Words("no flavor matches", f"No kind of node in {wait.queue} suits it ({flavors}).")


def no_node(reason: NoNode, wait: Wait) -> Words:
    facts = reason.facts
    if not facts:
        return Words("no node takes it", "When last tried, no node took its pods.")
    words = _from_facts(facts)
    if isinstance(reason, KeptOff):
        words = kept_off(reason, facts, words, wait)
    if wait.finding.verdict == "never":
        return Words(words.brief, f"{words.full} {_AS_THEY_ARE}")
    if facts.must_preempt:
        return Words(words.brief, f"{words.full} It may preempt pods of lower priority.")
    return words


def _from_facts(facts: NodeFacts) -> Words:
    mismatches = [mismatch_in_words(mismatch) for mismatch, _ in facts.ruled_out]
    with_counts = units.listed(
        f"{mismatch_in_words(mismatch)} ({units.counted(count, 'node')})" for mismatch, count in facts.ruled_out
    )
    if facts.problem == "ruled-out":
        commonest = mismatches[0] if mismatches else ""
        return Words(f"no node: {commonest}", f"No node accepts its pods: they are ruled out by {with_counts}.")
    if facts.problem == "outage":
        commonest = mismatches[0] if mismatches else "down"
        is_plugin_down = bool(facts.ruled_out) and facts.ruled_out[0][0].rule == "device-plugin"
        brief = "a device plugin is down" if is_plugin_down else f"its nodes are {commonest}"
        return Words(brief, f"The nodes that could take it are out of service: {with_counts}.")
    if not facts.is_offered:
        return _not_offered(facts)
    if facts.is_about_all_roles:
        return _roles_together(facts)
    words = _LACK_OF_ROOM[facts.problem](facts)
    if mismatches:
        return Words(words.brief, f"{words.full} Other nodes are ruled out by {with_counts}.")
    return words


def _not_offered(facts: NodeFacts) -> Words:
    if device_class := class_named_by(facts.resource):
        full = f"No node offers {device_class} devices. If one has the hardware, its driver is not running."
        return Words(f"no node offers {device_class}", full)
    brief = f"no node offers {facts.resource}"
    full = f"No node offers {facts.resource}"
    if facts.offered_instead:
        others = units.listed(f"{units.number(name, amount)} {name}" for name, amount in facts.offered_instead)
        return Words(f"{brief}; is it {facts.offered_instead[0][0]}?", f"{full}; the nodes have {others}.")
    if is_extended(facts.resource):
        return Words(brief, f"{full}. If one has the hardware, its device plugin is not running.")
    return Words(brief, f"{full}.")


def _roles_together(facts: NodeFacts) -> Words:
    need = units.amount(facts.resource, facts.need_in_all)
    total = units.number(facts.resource, facts.total_for_all)
    have = f"{total} free" if facts.problem == "full" else total
    nodes = units.counted(facts.eligible, "node")
    full = f"It needs {facts.pods} pods together, with {need} in all; the {nodes} it may use have {have}"
    if facts.total_for_all >= facts.need_in_all:
        full += ", but not in pieces that suit its pods"
    return Words(f"no room for its {facts.pods} pods together", f"{full}.")


def _too_big(facts: NodeFacts) -> Words:
    if facts.most >= facts.need:
        return Words("no node has all it needs", "No one node that it may use has enough of all that a pod needs.")
    need = units.amount(facts.resource, facts.need)
    most = units.number(facts.resource, facts.most)
    return Words(f"no node has {need}", f"Each pod needs {need}, and the largest node it may use has {most}.")


def _too_few(facts: NodeFacts) -> Words:
    need = units.amount(facts.resource, facts.need)
    nodes = units.counted(facts.eligible, "node")
    hold = "holds" if facts.eligible == 1 else "hold"
    full = f"It needs {facts.pods} pods of {need} together; the {nodes} it may use {hold} {facts.fitting}."
    if facts.need_in_all > facts.total_for_all:
        in_all = units.amount(facts.resource, facts.need_in_all)
        full += f" In all it needs {in_all}, and there are {units.number(facts.resource, facts.total_for_all)}."
    return Words(f"nodes hold {facts.fitting} of its {facts.pods} pods", full)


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
