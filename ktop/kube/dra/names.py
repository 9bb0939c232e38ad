"""The names under which Kubernetes counts the devices of a class."""

import re

GROUP = "resource.k8s.io"
CLAIM_COUNT = f"count/resourceclaims.{GROUP}"
EXTENDED_RESOURCE_CLAIM = "resource.kubernetes.io/extended-resource-claim"
"""The annotation on a claim that the scheduler made for a pod's ordinary requests."""

_QUOTA_SUFFIX = f".deviceclass.{GROUP}/devices"
_IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"
_NO_ACCELERATORS = re.compile(r"compute-domain|imex|\b(?:nics?|(?:dra)?net|cpu|memory|hugepages)\b")


def quota_key(device_class: str) -> str:
    """As a ResourceQuota names them."""
    return device_class + _QUOTA_SUFFIX


def implicit_resource(device_class: str) -> str:
    """As a container may ask for them without a claim."""
    return _IMPLICIT_PREFIX + device_class


def may_be_accelerators(class_or_driver: str) -> bool:
    """Drivers also publish network cards, CPUs, and the channels between the GPUs of several nodes."""
    return not _NO_ACCELERATORS.search(class_or_driver)


def class_named_by(resource: str) -> str:
    """The class in either of those names, or empty for any other resource."""
    if resource.endswith(_QUOTA_SUFFIX):
        return resource.removesuffix(_QUOTA_SUFFIX)
    if resource.startswith(_IMPLICIT_PREFIX):
        return resource.removeprefix(_IMPLICIT_PREFIX)
    return ""
