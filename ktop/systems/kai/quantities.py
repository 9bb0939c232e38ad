"""The three amounts that KAI's queues count. Any other resource matters only on the nodes."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from ktop.kube.dra.names import class_named_by
from ktop.kube.quantity import MILLI, ONE, Amounts
from ktop.systems.kai.names import GPU

RESOURCES = (GPU, "cpu", "memory")
_MIG_PROFILE = re.compile(r"nvidia\.com/mig-(\d+)g\.\d+gb")


class Quantities(NamedTuple):
    """In the order of RESOURCES."""

    gpu: int = 0
    cpu: int = 0
    memory: int = 0

    def plus(self, other: "Quantities", times: int = 1) -> "Quantities":
        return Quantities(
            self.gpu + other.gpu * times, self.cpu + other.cpu * times, self.memory + other.memory * times
        )

    def beyond(self, floor: "Quantities") -> "Quantities":
        return Quantities(*(max(0, amount) for amount in self.plus(floor, -1)))

    def is_within(self, bound: "Quantities") -> bool:
        return self.gpu <= bound.gpu and self.cpu <= bound.cpu and self.memory <= bound.memory

    def of(self, resource: str) -> int:
        return self[RESOURCES.index(resource)] if resource in RESOURCES else 0

    def amounts(self) -> dict[str, int]:
        return {resource: amount for resource, amount in zip(RESOURCES, self, strict=True) if amount}


NOTHING = Quantities()
SPEC_UNITS = Quantities(gpu=ONE, cpu=MILLI, memory=10**6 * ONE)
"""A Queue's spec counts GPUs, millicores and millions of bytes."""


def sum_of(quantities: Iterable[Quantities]) -> Quantities:
    gpu = cpu = memory = 0
    for each in quantities:
        gpu, cpu, memory = gpu + each.gpu, cpu + each.cpu, memory + each.memory
    return Quantities(gpu, cpu, memory)


@lru_cache(maxsize=1024)
def _gpus_in_one(resource: str) -> int:
    """A MIG slice such as 3g.20gb counts as 3 GPUs."""
    if profile := _MIG_PROFILE.match(resource):
        return int(profile[1])
    return int(resource in (GPU, "amd.com/gpu") or "gpu" in (class_named_by(resource) or "").lower())


def quantities_of(amounts: Amounts) -> Quantities:
    gpus = sum(amount * _gpus_in_one(resource) for resource, amount in amounts.items())
    return Quantities(gpu=gpus, cpu=amounts.get("cpu", 0), memory=amounts.get("memory", 0))
