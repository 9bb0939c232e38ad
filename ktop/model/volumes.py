"""Which nodes a pod's volumes tie it to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from ktop.kube.node import Node
from ktop.kube.volumes import STORAGE_CLASSES, VOLUME_CLAIMS, VOLUMES, Reach, Storage, StorageClass, is_in_zones
from ktop.model.reasons import MissingReference
from ktop.model.spelling import nearest_name
from ktop.model.store import Store
from ktop.model.waiting_pods import NeededClaim, WaitingPod

Nodes = frozenset[str] | None
"""None is any node."""


class PodVolumes(NamedTuple):
    nodes: Nodes = None
    tied_by: str = ""
    """The claim that leaves it the fewest nodes."""
    unbound: str = ""
    """A claim that must get a volume before the pod is tried on any node."""
    exclusive: tuple[str, ...] = ()
    """The claims that only one pod may use at a time."""
    is_unread: bool = False
    """Some claim, volume or class is out of sight, and may tie it further."""
    may_move: bool = False
    """Its nodes rest on a claim that is not bound yet, and that may get a volume elsewhere."""
    being_made: str = ""
    """A claim for which the scheduler has chosen a node. It binds the pod once the volume is there."""
    deleted: str = ""
    """A claim that is being deleted, and that no controller makes again."""
    missing_class: MissingReference | None = None
    """The storage class of a claim that has no volume."""


def storage_class_of(store: Store, storage: Storage) -> str | None:
    """None if it is the default class, and the classes are out of sight."""
    if storage.storage_class is not None:
        return storage.storage_class
    if not store.has_seen(STORAGE_CLASSES):
        return None
    defaults = (each.meta for each in store.all(STORAGE_CLASSES) if each.is_default)
    newest = min(defaults, key=lambda meta: (-meta.created, meta.name), default=None)
    return newest.name if newest else ""


class Volumes:
    """It remembers its answers, so make a new one for each judgement."""

    def __init__(self, store: Store, nodes: Mapping[str, Node]) -> None:
        self._store = store
        self._nodes = nodes
        self._reached: dict[Reach, Nodes] = {Reach(): None}
        self._free: dict[tuple[str, int], Nodes] = {}

    def of(self, namespace: str, pod: WaitingPod) -> PodVolumes:
        if not pod.claims:
            return PodVolumes()
        each = [self._of_claim(namespace, claim, pod.exists) for claim in pod.claims]
        tying = sorted((one for one in each if one.nodes is not None), key=lambda one: len(one.nodes or ()))
        nodes = None
        for one in tying:
            nodes = one.nodes if nodes is None else nodes.intersection(one.nodes or ())
        return PodVolumes(
            nodes=nodes,
            tied_by=tying[0].tied_by if tying else "",
            unbound=next((one.unbound for one in each if one.unbound), ""),
            exclusive=tuple(name for one in each for name in one.exclusive),
            is_unread=any(one.is_unread for one in each),
            may_move=any(one.may_move for one in each),
            being_made=next((one.being_made for one in each if one.being_made), ""),
            deleted=next((one.deleted for one in each if one.deleted), ""),
            missing_class=next((one.missing_class for one in each if one.missing_class), None),
        )

    def _of_claim(self, namespace: str, needed: NeededClaim, pod_exists: bool) -> PodVolumes:
        claim = self._store.get(VOLUME_CLAIMS, needed.name, namespace)
        storage = claim.storage if claim else needed.storage
        may_exist_unseen = not claim and needed.name and not self._store.has_seen(VOLUME_CLAIMS, namespace)
        if not storage or may_exist_unseen:
            return PodVolumes(is_unread=True)
        if claim and claim.meta.deleting and not needed.storage and not claim.meta.owner:
            return PodVolumes(deleted=needed.name)
        is_exclusive = claim is not None and "ReadWriteOncePod" in storage.access_modes
        found = PodVolumes(tied_by=needed.name, exclusive=(needed.name,) if is_exclusive else ())
        if claim and claim.volume:
            volume = self._store.get(VOLUMES, claim.volume)
            return found._replace(nodes=self._within(volume.reach)) if volume else found._replace(is_unread=True)
        if claim and claim.selected_node:
            return found._replace(nodes=frozenset({claim.selected_node}), may_move=True, being_made=needed.name)
        class_name = storage_class_of(self._store, storage)
        if class_name != "" and not self._store.has_seen(STORAGE_CLASSES):
            return found._replace(is_unread=True)
        storage_class = self._store.get(STORAGE_CLASSES, class_name or "")
        # A class need not exist for volumes that are made by hand.
        if claim and class_name and not storage_class and not self._may_have_volumes(class_name):
            nearest = nearest_name(class_name, (each.meta.name for each in self._store.all(STORAGE_CLASSES)))
            return found._replace(missing_class=MissingReference("storage class", "", class_name, nearest))
        if storage_class and storage_class.waits_for_pod:
            return self._bound_with_its_pod(found, namespace, storage, storage_class)
        # The volume of a claim that is yet to be submitted is taken to be made in time.
        is_made_in_time = storage_class is not None and storage_class.makes_volumes and not pod_exists
        return found._replace(unbound=needed.name) if claim and not is_made_in_time else found

    def _may_have_volumes(self, class_name: str) -> bool:
        return not self._store.knows(VOLUMES) or self._store.has(VOLUMES, "class", class_name)

    def _bound_with_its_pod(
        self, found: PodVolumes, namespace: str, storage: Storage, storage_class: StorageClass
    ) -> PodVolumes:
        """The scheduler takes a volume that is free, or has one made."""
        if storage_class.makes_volumes and storage_class.reach.terms is None:
            return found
        if not self._store.knows(VOLUMES):
            return found._replace(is_unread=True)
        if reserved := self._reserved.get((namespace, found.tied_by)):
            return found._replace(nodes=self._within(reserved))
        key = storage_class.meta.name, storage.size
        if key not in self._free:
            volumes = self._store.find(VOLUMES, "class", storage_class.meta.name)
            reaches = [volume.reach for volume in volumes if not volume.claimed_by and volume.size >= storage.size]
            if storage_class.makes_volumes:
                reaches.append(storage_class.reach)
            self._free[key] = _union(map(self._within, reaches))
        nodes = self._free[key]
        if nodes is not None and not nodes:
            return found._replace(unbound=found.tied_by)
        return found._replace(nodes=nodes, may_move=nodes is not None and not storage_class.makes_volumes)

    @cached_property
    def _reserved(self) -> dict[tuple[str, str], Reach]:
        return {volume.claimed_by: volume.reach for volume in self._store.all(VOLUMES) if volume.claimed_by}

    def _within(self, reach: Reach) -> Nodes:
        if reach not in self._reached:
            names = self._nodes.keys() if reach.terms is None else self._matching(reach)
            reached = frozenset(name for name in names if is_in_zones(reach.zones, self._nodes[name].meta))
            self._reached[reach] = None if len(reached) == len(self._nodes) else reached
        return self._reached[reach]

    def _matching(self, reach: Reach) -> Iterable[str]:
        """Each local volume names its own node, so trying every node for each of them would be quadratic."""
        for term in reach.terms or ():
            candidates: Iterable[str] = self._nodes
            if listed := next((each for each in term.match_expressions if each.operator == "In"), None):
                candidates = (name for value in listed.values for name in self._labelled.get((listed.key, value), ()))
            yield from (name for name in candidates if term.matches(self._nodes[name].meta.labels, name))

    @cached_property
    def _labelled(self) -> Mapping[tuple[str, str], list[str]]:
        names = defaultdict(list)
        for name, node in self._nodes.items():
            for label in node.meta.labels.items():
                names[label].append(name)
        return names


def _union(each: Iterable[Nodes]) -> Nodes:
    union: set[str] = set()
    for nodes in each:
        if nodes is None:
            return None
        union |= nodes
    return frozenset(union)
