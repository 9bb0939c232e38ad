"""A pod template as it will be once the API server has admitted its pod."""

from functools import lru_cache

from ktop.kube.admission import LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES, PriorityClass, with_defaults
from ktop.kube.meta import RECENT
from ktop.kube.quantity import is_extended
from ktop.kube.selectors import TOLERATE_ALL, Requirement, Toleration
from ktop.kube.shape import Shape
from ktop.model.devices.shapes import with_templates
from ktop.model.store import Store

_ARM = Requirement("kubernetes.io/arch", "In", ("arm64",))


def as_created(store: Store, namespace: str, shape: Shape) -> Shape:
    """A template as the API server will complete it, with the devices that its claims will ask for."""
    return with_templates(store, namespace, as_admitted(store, namespace, shape))


def as_admitted(store: Store, namespace: str, shape: Shape) -> Shape:
    """A template as the API server will complete it."""
    shape = with_defaults(shape, store.find(LIMIT_RANGES, "namespace", namespace), limits_first=True)
    # Many clusters add these, and assuming so can only spare a job from a wrong "never".
    resources = dict.fromkeys(resource for container in shape.containers for resource in container.requests)
    tolerations = tuple(Toleration(resource, "Exists") for resource in resources if is_extended(resource))
    if _selects_arm(shape):
        tolerations += (Toleration(_ARM.key, "Equal", "arm64"),)
    if runtime := store.get(RUNTIME_CLASSES, shape.runtime_class):
        tolerations += runtime.tolerations
        shape = shape.changed(overhead=shape.overhead or runtime.overhead)
        added = tuple(each for each in runtime.selector if each not in shape.constraints.selector)
        shape = shape.changed(constraints=shape.constraints._replace(selector=shape.constraints.selector + added))
    elif shape.runtime_class:
        tolerations += TOLERATE_ALL  # A class that cannot be read may add any.
    if priority := _priority_class(store, shape.priority_class):
        may_preempt = shape.may_preempt and priority.may_preempt
        shape = shape.changed(priority_class=priority.meta.name, priority=priority.value, may_preempt=may_preempt)
    return tolerating(shape, tolerations)


def _selects_arm(shape: Shape) -> bool:
    """GKE taints its Arm nodes, and gives the toleration to a pod that asks for one."""
    in_terms = (each for term in shape.constraints.terms or () for each in term.match_expressions)
    return _ARM in (*shape.constraints.selector, *in_terms)


def _priority_class(store: Store, name: str) -> PriorityClass | None:
    if name:
        return store.get(PRIORITY_CLASSES, name)
    # A race can leave several defaults, and the API server then takes the lowest.
    defaults = (each for each in store.all(PRIORITY_CLASSES) if each.is_default)
    return min(defaults, key=lambda each: each.value, default=None)


@lru_cache(maxsize=RECENT)
def tolerating(shape: Shape, tolerations: tuple[Toleration, ...]) -> Shape:
    constraints = shape.constraints
    return shape.changed(constraints=constraints._replace(tolerations=constraints.tolerations + tolerations))


@lru_cache(maxsize=RECENT)
def selecting(shape: Shape, requirements: tuple[Requirement, ...]) -> Shape:
    constraints = shape.constraints
    return shape.changed(constraints=constraints._replace(selector=constraints.selector + requirements))
