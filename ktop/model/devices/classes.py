"""The device classes of a cluster, and the one resource name under which the devices of each are counted."""

from collections.abc import Iterable, Mapping

from ktop.kube.dra.classes import DEVICE_CLASSES, DeviceClass
from ktop.kube.dra.names import implicit_resource, quota_key
from ktop.kube.quantity import ONE
from ktop.kube.shape import Shape
from ktop.model.store import Store


class DeviceClasses:
    def __init__(self, classes: Iterable[DeviceClass]) -> None:
        # Where several name the same extended resource, the newest serves it, and among those the first by name.
        in_order = sorted(classes, key=lambda each: (-each.meta.created, each.meta.name))
        self.by_name = {each.meta.name: each for each in in_order}
        self.serving: dict[str, DeviceClass] = {}
        """By the resource that a container may ask for in place of a claim."""
        for each in in_order:
            self.serving[implicit_resource(each.meta.name)] = each
            if each.extended_resource:
                self.serving.setdefault(each.extended_resource, each)

    def resource_of(self, class_name: str) -> str:
        """The ordinary resource that the class serves, such as nvidia.com/gpu, or else its key in a ResourceQuota."""
        device_class = self.by_name.get(class_name)
        if device_class and self.serving.get(device_class.extended_resource) is device_class:
            return device_class.extended_resource
        return quota_key(class_name)

    def are_asked_by(self, shape: Shape) -> bool:
        """Through a claim, or through an ordinary request that a class serves."""
        if shape.device_claims:
            return True
        resources = (resource for each in shape.containers for resource in (*each.requests, *each.limits))
        return bool(self.serving) and not self.serving.keys().isdisjoint(resources)

    def amounts(self, by_class: Mapping[str, int]) -> dict[str, int]:
        return {self.resource_of(name): count * ONE for name, count in sorted(by_class.items())}


_NO_CLASSES = DeviceClasses(())


def device_classes(store: Store) -> DeviceClasses:
    """The same object until a class changes."""
    if DEVICE_CLASSES not in store.states or not store.all(DEVICE_CLASSES):
        return _NO_CLASSES
    return store.summarise(DEVICE_CLASSES, "all", True, DeviceClasses)
