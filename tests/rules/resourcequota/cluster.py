"""A namespace with quotas. The right values in these tests are those of the API server's quota admission."""

from tests.lab import manifests as m
from tests.rules.nodes.cluster import NAMESPACE, Cluster

ROOM = {"cpu": 1000, "memory": "4Ti", "ephemeral-storage": "4Ti", "hugepages-2Mi": "1Ti", "gpu": 64}


def exceeded(requested, used, limited, quota="compute"):
    return f"exceeded quota: {quota}, requested: {requested}, used: {used}, limited: {limited}"


def by_class(operator, *values):
    rule = {"scopeName": "PriorityClass", "operator": operator, "values": list(values)}
    return {"scopeSelector": {"matchExpressions": [rule]}}


class Namespace(Cluster):
    """Its one node, "big", is never what a job lacks."""

    def __init__(self, *objects, hidden=()):
        super().__init__(m.node("big", ROOM), *objects, hidden=hidden)

    def limit(self, hard, used=None, **spec):
        """A quota, named "compute" unless told otherwise. What `used` leaves out is zero."""
        return self.quota(NAMESPACE, hard, dict.fromkeys(hard, 0) | (used or {}), **spec)

    def refuse(self, owner, reason):
        self.event(owner, f'Error creating: pods "{owner["metadata"]["name"]}-x" is forbidden: {reason}')
        return owner

    def operator_job(self, name, reason):
        """A job of a kind that ktop does not read, known only from its refusal."""
        owner = m.obj("example.com/v1", "App", name, NAMESPACE)
        owner["metadata"]["uid"] = f"uid-{name}"
        return self.refuse(owner, reason)
