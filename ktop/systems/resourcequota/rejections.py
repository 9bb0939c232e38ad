"""Whether a job's template explains why its pod was rejected. It does not show the containers that a webhook adds."""

import re
from collections.abc import Mapping, Sequence

from ktop.kube.admission import LIMIT_RANGES, LimitRange, violations
from ktop.kube.quantity import parse_quantity
from ktop.kube.refusal import Refusal
from ktop.model.job import Job
from ktop.model.store import Store
from ktop.systems.resourcequota.objects import Quota

_BOUNDS_ON_PODS = ("per Container", "usage per Pod")
_QUANTITY = r"(\d{1,18}(?:\.\d{1,9})?(?:[KMGT]i|[mkMGT])?)\b"
_LEAST = re.compile(rf"minimum (\S{{1,100}}) usage per (\w+) is {_QUANTITY}")
_MOST = re.compile(rf"maximum (\S{{1,100}}) usage per (\w+) is {_QUANTITY}")
_RATIO = re.compile(rf"(\S{{1,100}}) max limit to request ratio per (\w+) is {_QUANTITY}")
_ABOVE_ITS_LIMIT = re.compile(rf'value: \\?"{_QUANTITY}\\?": must be less than or equal to (\S{{1,100}}) limit')


def added_container(store: Store, job: Job, refusal: Refusal, quotas: Mapping[str, Quota]) -> str:
    """One that no template has, and that still lacks what the quota demands. Empty if there is none."""
    if not refusal.containers or any(replicas.guessed for replicas in job.replicas):
        return ""
    ranges = store.find(LIMIT_RANGES, "namespace", job.namespace)
    defaults = {f"limits.{name}" for each in ranges for name in each.default_limits}
    defaults |= {key for each in ranges for name in each.default_requests for key in (name, f"requests.{name}")}
    quota = quotas[refusal.quota]
    is_demanded = any(key in quota.hard and key not in defaults for key in refusal.detail.split(", "))
    known = {container.name for replicas in job.replicas for container in replicas.shape.containers}
    return next((name for name in refusal.containers if name not in known), "") if is_demanded else ""


def can_check_requests(store: Store, job: Job, refusal: Refusal) -> bool:
    """If so, the template outweighs the refusal, which stays after its cause has gone."""
    if all(replicas.guessed for replicas in job.replicas) or not store.knows(LIMIT_RANGES, job.namespace):
        return False
    if refusal.kind == "unsized":
        return True
    # Bounds on a volume claim, and the API server's own rules, are in no LimitRange that ktop reads.
    if not any(bound in refusal.detail for bound in _BOUNDS_ON_PODS):
        return _is_about_a_default_limit(job)
    ranges = store.find(LIMIT_RANGES, "namespace", job.namespace)
    is_explained = any(next(violations(replicas.shape, ranges), None) for replicas in job.replicas)
    return store.has_seen(LIMIT_RANGES, job.namespace) and (is_explained or not _still_stands(job, refusal, ranges))


def _is_about_a_default_limit(job: Job) -> bool:
    """A template with a request above its own limit is not accepted, so such a limit came from a LimitRange."""
    if not (job.refusal and (found := _ABOVE_ITS_LIMIT.search(job.refusal.text))):
        return False
    request, resource = parse_quantity(found[1]), found[2]
    containers = (container for replicas in job.replicas for container in replicas.shape.containers)
    return any(each.requests.get(resource) == request and resource in each.limits for each in containers)


def _still_stands(job: Job, refusal: Refusal, ranges: Sequence[LimitRange]) -> bool:
    """Whether the bound that it names is there, and no LimitRange is known to have changed since."""
    if not job.refusal or any(each.changed > job.refusal.time for each in ranges):
        return False
    for item in (item for each in ranges for item in each.bounds):
        for words, amounts in ((_LEAST, item.least), (_MOST, item.most), (_RATIO, item.ratio)):
            for resource, per, amount in words.findall(refusal.detail):
                if per == item.per and amounts.get(resource) == parse_quantity(amount):
                    return True
    return False
