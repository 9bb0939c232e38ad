"""What the names of extended resources, and the labels of nodes, say about devices."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from ktop.kube.meta import Labels
from ktop.kube.quantity import Amounts, is_extended

# Feature discovery labels a node with the resource's own name and one of these, as in nvidia.com/gpu.count.
_LABEL_SUFFIXES = ("present", "count", "product", "product-name", "family", "device-id")
_NVIDIA_GPU = "nvidia.com/gpu"
_AMD_GPU = "amd.com/gpu"
_DEVICE_BY_LABEL = {
    "feature.node.kubernetes.io/pci-10de.present": _NVIDIA_GPU,
    "feature.node.kubernetes.io/pci-0302_10de.present": _NVIDIA_GPU,
    "feature.node.kubernetes.io/amd-gpu": _AMD_GPU,
    "cloud.google.com/gke-accelerator": _NVIDIA_GPU,
    "cloud.google.com/gke-tpu-accelerator": "google.com/tpu",
    "k8s.amazonaws.com/accelerator": _NVIDIA_GPU,
}
# The value of each of these starts with the maker of the GPU.
_MAKER_LABELS = (
    "accelerator",
    "kubernetes.azure.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-manufacturer",
    "eks.amazonaws.com/instance-gpu-manufacturer",
)
_GPU_BY_MAKER = {"nvidia": _NVIDIA_GPU, "amd": _AMD_GPU}
_TYPO_SIMILARITY = 0.8


def _vendor(resource: str) -> str:
    return resource.rpartition("/")[0]


def is_of_vendor(domain: str, resource: str) -> bool:
    """Drivers and device classes are named as in gpu.nvidia.com, for the hardware behind nvidia.com/gpu."""
    return f".{domain}".endswith(f".{_vendor(resource)}")


def has_others_of_its_vendor(reported: Amounts, resource: str) -> bool:
    return any(amount for other, amount in reported.items() if _vendor(other) == _vendor(resource))


def _devices_in(labels: Labels) -> Iterator[str]:
    for key, value in labels.items():
        if value in ("false", "0"):
            continue
        resource, _, suffix = key.rpartition(".")
        if key in _DEVICE_BY_LABEL:
            yield _DEVICE_BY_LABEL[key]
        elif key in _MAKER_LABELS:
            yield from (gpu for maker, gpu in _GPU_BY_MAKER.items() if value.startswith(maker))
        elif suffix in _LABEL_SUFFIXES and is_extended(resource):
            yield resource


def devices_without_plugin(labels: Labels, reported: Amounts) -> tuple[str, ...]:
    """A plugin that offers the hardware under another name, as with time-slicing or MIG, is at work."""
    working = {_vendor(resource) for resource, amount in reported.items() if amount}
    shown = {resource for resource in _devices_in(labels) if _vendor(resource) not in working}
    vendors = set(map(_vendor, shown))
    # A node goes on listing, as 0, the names under which its plugin offered the hardware.
    return tuple(sorted(shown | {resource for resource in reported if _vendor(resource) in vendors}))


def similar_resources(wanted: str, offered: Iterable[str]) -> list[str]:
    """Those of the same vendor, the same kind of device, or nearly the same spelling. The likeliest is first."""

    def likeness(resource: str) -> float:
        return SequenceMatcher(None, wanted.lower(), resource.lower()).ratio()

    def is_similar(resource: str) -> bool:
        if is_extended(resource) and _vendor(resource) == _vendor(wanted):
            return True
        is_same_device = resource.rpartition("/")[2].lower() == wanted.rpartition("/")[2].lower()
        return is_same_device or likeness(resource) >= _TYPO_SIMILARITY

    return sorted(filter(is_similar, offered), key=lambda resource: (-likeness(resource), resource))
