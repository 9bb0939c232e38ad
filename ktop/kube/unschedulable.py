"""What kube-scheduler's message on an unschedulable pod says."""

import re

from ktop.kube.shape import SchedulingRule

_RULES = {
    SchedulingRule.VOLUMES: re.compile(r"[Vv]olume|[Pp]ersistent"),
    SchedulingRule.POD_AFFINITY: re.compile(r"pod affinity|anti-affinity"),
    SchedulingRule.TOPOLOGY_SPREAD: re.compile(r"topology spread"),
    SchedulingRule.HOST_PORTS: re.compile(r"free ports"),
    SchedulingRule.RESOURCE_CLAIMS: re.compile(r"allocate all claims"),
}
_OUT_OF_REACH = re.compile(r"volume node affinity|PersistentVolume's node affinity|volume zone|volumes to bind")
_VOLUME_LIMITS = re.compile(r"max volume count|enough free storage|no available disk")
_INSUFFICIENT = re.compile(r"Insufficient ([\w./-]+)")
_COUNT_OF_NODES = re.compile(r"nodes are (?:un)?available")


def rules_named_in(message: str) -> list[SchedulingRule]:
    return [rule for rule, pattern in _RULES.items() if pattern.search(message)]


def is_about_volume_nodes(message: str) -> bool:
    """Whether some node was out of a volume's reach, and none was refused for the volumes that it already has."""
    return bool(_OUT_OF_REACH.search(message)) and not _VOLUME_LIMITS.search(message)


def is_about_claim_in_use(message: str) -> bool:
    return "ReadWriteOncePod" in message


def waits_for_own_claim(message: str) -> bool:
    return "waiting for ephemeral volume controller" in message


def resources_lacking_in(message: str) -> set[str]:
    """For each node that it finds too full, kube-scheduler names every resource that it counts and finds short."""
    return {name.rstrip(".") for name in _INSUFFICIENT.findall(message)}


def is_about_nodes(message: str) -> bool:
    """Whether the scheduler got as far as trying the nodes."""
    return bool(_COUNT_OF_NODES.search(message))
