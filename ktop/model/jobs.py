"""Makes one job out of an owner and everything beneath it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from msgspec.structs import replace

from ktop.kube.admission import LIMIT_RANGES
from ktop.kube.event import SCALE_UP, Event
from ktop.kube.meta import RECENT, Labels, Message, Meta, Ref, Stored, shared
from ktop.kube.owner import Ending, Owner, OwnerKind, PodSet
from ktop.kube.owners import LAUNCHERS
from ktop.kube.pod import PODS, Pod
from ktop.kube.quantity import Amounts
from ktop.kube.refusal import parse_refusal
from ktop.kube.shape import Batch, Shape, requests_of
from ktop.model.job import Eviction, Family, Job, Members, Part, State, Ticket
from ktop.model.owners import OwnerGraph
from ktop.model.parts import PartFinder, as_created, loose_parts, refused_part, tolerating, unseen_part, with_gang
from ktop.model.people import UserRule, name_stem
from ktop.model.references import needed_references
from ktop.model.store import Store
from ktop.model.system import Applicant, System

# A live refusal is repeated at least this often. Without an owner to ask, an older one is taken as over.
REFUSAL_LIFETIME = 20 * 60
DRAFT = "draft:"


@lru_cache(maxsize=RECENT)
def _size(pod_sets: tuple[PodSet, ...]) -> tuple[Amounts, tuple[Any, ...]]:
    size = sorted((tuple(sorted(pods.shape.requests.items())), pods.count) for pods in pod_sets)
    return requests_of(Batch(pods.shape, pods.count) for pods in pod_sets), tuple(size)


@dataclass
class _Found:
    ref: Ref
    meta: Meta
    kind: OwnerKind | None
    top: Owner | None
    owners: list[Owner] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    claims: list[Stored] = field(default_factory=list)


class JobBuilder:
    def __init__(self, store: Store, graph: OwnerGraph, systems: Sequence[System], users: UserRule) -> None:
        self._store = store
        self._graph = graph
        self._systems = systems
        self._users = users
        self._owner_kinds = {(kind.group, kind.name): kind for kind in store.kinds if isinstance(kind, OwnerKind)}
        self._middlemen = [
            kind for kind in self._owner_kinds.values() if kind.key in ("jobs.batch", "replicasets.apps")
        ]
        self._as_created = lru_cache(maxsize=RECENT)(partial(as_created, store))

    def forget_defaults(self) -> None:
        self._as_created.cache_clear()

    def build(self, uid: str, now: float) -> Job | None:
        if self._graph.root_of(uid) != uid or not (found := self._gather(uid)):
            return None
        top, pods = found.top, found.pods
        applicant = Applicant(found.meta, top, pods, found.claims, found.events)
        tickets = tuple(ticket for system in self._systems if (ticket := system.ticket(self._store, applicant)))
        refusal = self._refusal(found, now)
        if not (top or pods or found.claims or refusal):
            return None
        parts = self._parts(found, tickets, refusal)
        ending = _ending(found, tickets, parts)
        ends = _ends(found)
        if not (parts or ending or pods) and ends is False:
            return None  # scaled to nothing
        parts = [] if ending else parts
        state = "finished" if ending else _state(found, tickets, parts)
        pod_sets = self._pod_sets(found, tickets, parts)
        requests, size = _size(pod_sets)
        eviction = _eviction(pods, tickets)
        started = _started(found, tickets, state, eviction)
        last_end = max((pod.finished for pod in pods), default=0)
        finished = (ending.time or last_end or found.meta.created) if ending else 0
        placed = min((p.placed for p in pods if p.placed and p.phase != "Failed" and not p.meta.deleting), default=0)
        waiting_since = max(found.meta.created, last_end, eviction.time if eviction else 0)
        unplaced = [pod for pod in pods if not pod.node and pod.live]
        user = self._users.user_in(_tag_sets(found))
        launcher = found.meta.owner if found.meta.owner and found.meta.owner.kind in LAUNCHERS else None
        ref = next((ticket.alias for ticket in tickets if ticket.alias), found.ref)
        family = (launcher.name, ()) if launcher else (name_stem(ref.name, found.meta.prefix), size)
        deadline, time_limit = _limits(found, tickets, started)
        runs = pod_sets[0].runs if top and len(pod_sets) == 1 else None
        others = tuple((self._graph.kinds[r.meta.uid], r) for r in (*found.owners, *found.claims) if r is not top)
        job = Job(
            ref=ref,
            namespace=found.meta.namespace,
            labels=found.meta.labels,
            user=user,
            family=shared(Family(found.meta.namespace, user, *family)),
            ends=ends,
            state=state,
            outcome=ending.outcome if ending else None,
            trouble=_trouble(pods, ending),
            failure=next((pod.failure for pod in reversed(pods) if pod.failure), None),
            suspended=bool(top and top.suspended),
            created=found.meta.created,
            since=finished or (waiting_since if state == "waiting" else placed or started or found.meta.created),
            started=started,
            finished=finished,
            deadline=deadline,
            time_limit=time_limit,
            last_failure=max((pod.finished for pod in pods if pod.phase == "Failed"), default=0),
            progress=(top.succeeded, runs) if top and runs and runs > pod_sets[0].count else None,
            pod_sets=pod_sets,
            requests=requests,
            parts=shared(tuple(parts)),
            together=bool(found.kind and found.kind.together) or any(ticket.gang > 1 for ticket in tickets),
            live=shared(tuple(Batch(*pair) for pair in Counter(pod.shape for pod in pods if pod.live).items())),
            gates=tuple(sorted({gate for pod in unplaced for gate in pod.gates})),
            refusal=refusal if any(part.created < part.count for part in parts) else None,
            unschedulable=_latest([pod.unschedulable for pod in unplaced]),
            scale_up=_scale_up(found.events, unplaced),
            nominated=any(pod.nominated for pod in unplaced),
            eviction=eviction,
            tickets=tickets,
            claims=tuple(found.claims),
            draft=uid.startswith(DRAFT),
            members=Members(found.kind, top, tuple(pods), tuple(found.events), others),
        )
        references = needed_references(job)
        return replace(job, references=references) if references else job

    def _gather(self, uid: str) -> _Found | None:
        root = self._graph.records.get(uid)
        records = sorted(self._graph.beneath(uid), key=lambda record: (record.meta.created, record.meta.name))
        if root:
            kind = self._graph.kinds.get(uid, PODS)
            ref, meta = Ref(uid, kind.group, kind.name, root.meta.name), root.meta
        elif owner := next((o for r in records if (o := self._graph.owner_of(r)) and o.uid == uid), None):
            first = next((record for record in records if not isinstance(record, Event)), records[0]).meta
            ref, meta = owner, Meta(first.namespace, owner.name, uid, first.created, first.labels, first.annotations)
        else:
            return None
        found = _Found(
            ref, meta, self._owner_kinds.get((ref.group, ref.kind)), root if isinstance(root, Owner) else None
        )
        for record in (root, *records) if root else records:
            if isinstance(record, Pod):
                found.pods.append(record)
            elif isinstance(record, Owner):
                found.owners.append(record)
            elif isinstance(record, Event):
                found.events.append(record)
            else:
                found.claims.append(record)
        return found

    def _refusal(self, found: _Found, now: float) -> Message | None:
        refusals = [owner.refusal for owner in found.owners if owner.refusal]
        if events := [event for event in found.events if event.is_refusal]:
            children = [*found.pods, *self._graph.children(found.ref.uid).values()]
            since = max((c.meta.created for c in children if isinstance(c, Pod | Owner)), default=0)
            if not found.top:
                kind = PODS if (found.ref.group, found.ref.kind) == ("", "Pod") else found.kind
                if kind and self._store.knows(kind, found.meta.namespace):
                    return _latest(refusals)  # events outlive their objects
                since = max(since, now - REFUSAL_LIFETIME + 1)
            refusals += [Message("Kubernetes", event.text, event.time) for event in events if event.time >= since]
        return _latest(refusals)

    def _complete(self, namespace: str, shape: Shape) -> Shape:
        """Namespaces differ only by their LimitRanges, so those without any share one answer."""
        return self._as_created(namespace if self._store.has(LIMIT_RANGES, "namespace", namespace) else "", shape)

    def _parts(self, found: _Found, tickets: Sequence[Ticket], refusal: Message | None) -> list[Part]:
        namespace, top = found.meta.namespace, found.top
        needed = [PODS, *self._middlemen] if found.kind and found.kind.delegates else [PODS]
        blind = bool(top and top.runs_elsewhere) or not all(self._store.knows(kind, namespace) for kind in needed)
        held_back = bool(refusal or (top and top.suspended)) or any(ticket.queued for ticket in tickets)
        parts = PartFinder(self._graph, blind, held_back, any(ticket.running for ticket in tickets)).under(
            found.ref.uid
        )
        if found.pods and found.pods[0].meta.uid == found.ref.uid:
            parts += loose_parts(found.pods[:1])
        if not (parts or found.pods or (top and top.pod_sets)):
            sets = next((ticket.pod_sets for ticket in tickets if ticket.pod_sets), ())
            parts = [unseen_part(s, *(2 * [s.count if blind and not held_back else 0])) for s in sets]
        if refusal and not (top and top.pod_sets) and all(part.created == part.count for part in parts):
            parts.append(refused_part(parse_refusal(refusal.text)))
        tolerations = tuple(toleration for ticket in tickets for toleration in ticket.tolerations)
        for index, part in enumerate(parts):
            is_template = (blind or not part.created) and not part.guessed
            shape = self._complete(namespace, part.shape) if is_template else part.shape
            parts[index] = replace(part, shape=tolerating(shape, tolerations) if tolerations else shape)
        if ganged := next((ticket for ticket in tickets if ticket.gang > 1), None):
            done = sum(1 for pod in found.pods if pod.phase == "Succeeded")
            parts = with_gang(parts, max(1, ganged.gang - done), dict(ganged.gang_roles))
        return parts

    def _pod_sets(self, found: _Found, tickets: Sequence[Ticket], parts: Sequence[Part]) -> tuple[PodSet, ...]:
        """Its full size, from the outermost object that states one."""
        stated = found.top.pod_sets if found.top else ()
        if not stated and (found.top or not found.pods):
            stated = next(filter(None, [*(t.pod_sets for t in tickets), *(o.pod_sets for o in found.owners)]), ())
        if stated:
            return shared(tuple(replace(s, shape=self._complete(found.meta.namespace, s.shape)) for s in stated))
        if parts:
            return tuple(PodSet(part.name, part.shape, part.count, part.minimum) for part in parts)
        return tuple(PodSet("", shape, count) for shape, count in Counter(pod.shape for pod in found.pods).items())


def _tag_sets(found: _Found) -> Iterator[Labels]:
    """Where a user may be named, nearest to the submitter first."""
    yield from (found.meta.labels, found.meta.annotations)
    yield from (owner.tags for owner in found.owners)
    for record in (*found.pods[:1], *found.claims):
        yield from (record.meta.labels, record.meta.annotations)


def _latest(messages: Sequence[Message | None]) -> Message | None:
    return max(filter(None, messages), key=lambda message: (message.time, message.text), default=None)


def _ending(found: _Found, tickets: Sequence[Ticket], parts: Sequence[Part]) -> Ending | None:
    top, pods = found.top, found.pods
    if top:
        all_done = not parts and any(s.runs for s in top.pod_sets) and (top.succeeded or pods) and not top.suspended
        return top.ending or (Ending("succeeded", 0) if all_done and found.kind and not found.kind.delegates else None)
    if ending := next((ticket.ending for ticket in tickets if ticket.ending), None):
        return ending if not any(pod.live for pod in pods) else None
    if pods and not parts and not any(pod.live for pod in pods):
        last = max(pods, key=lambda pod: pod.finished)
        return Ending("succeeded" if last.phase == "Succeeded" else "failed", last.finished)
    return None


def _state(found: _Found, tickets: Sequence[Ticket], parts: Sequence[Part]) -> State:
    placed = sum(part.placed for part in parts)
    if parts:
        return "waiting" if not placed else "partial" if placed < sum(part.count for part in parts) else "running"
    # It wants nothing at this instant: its last pods are leaving, or it is between two steps.
    held_back = (found.top and found.top.suspended) or any(ticket.queued for ticket in tickets)
    under_way = (
        any(pod.node for pod in found.pods) or any(t.admitted for t in tickets) or (found.top and found.top.started)
    )
    return "running" if under_way and not held_back else "waiting"


def _ends(found: _Found) -> bool | None:
    if found.kind:
        return found.kind.ends
    shapes = [pod.shape for pod in found.pods]
    if shapes and all(shape.deadline for shape in shapes):
        return True
    return False if shapes and all(shape.restarts_always for shape in shapes) else None


def _started(found: _Found, tickets: Sequence[Ticket], state: State, eviction: Eviction | None) -> float:
    restarted = eviction.time if eviction and any(ticket.eviction for ticket in tickets) else 0
    if found.pods:
        return min((pod.started for pod in found.pods if pod.started and pod.started >= restarted), default=0)
    if state == "waiting":
        return 0
    return max((ticket.admitted for ticket in tickets), default=0) or (found.top.started if found.top else 0)


def _limits(found: _Found, tickets: Sequence[Ticket], started: float) -> tuple[float, int]:
    """When it will be stopped, and how long a run may last."""
    limits: list[tuple[float, float]] = [(ticket.admitted, ticket.deadline) for ticket in tickets if ticket.deadline]
    if found.top and found.top.deadline:
        limits.append((0 if found.top.suspended else found.top.started, found.top.deadline))
    elif not found.top and len(found.pods) == 1 and found.pods[0].shape.deadline:
        limits.append((started, found.pods[0].shape.deadline))
    deadline = min((start + length for start, length in limits if start), default=0)
    return deadline, int(min((length for _, length in limits), default=0))


def _trouble(pods: Sequence[Pod], ending: Ending | None) -> str:
    if not ending:
        return next((pod.trouble for pod in pods if pod.trouble and pod.live and not pod.meta.deleting), "")
    if ending.outcome == "succeeded":
        return ""
    last = next((pod.trouble for pod in reversed(pods) if pod.trouble), "")
    return ending.reason if ending.reason == "DeadlineExceeded" else last or ending.reason


def _eviction(pods: Sequence[Pod], tickets: Sequence[Ticket]) -> Eviction | None:
    if evictions := [ticket.eviction for ticket in tickets if ticket.eviction]:
        return max(evictions, key=lambda eviction: eviction.time)
    if said := _latest([pod.disruption for pod in pods]):
        preempted = "preempt" in f"{said.author} {said.text}".lower() or "reclaim" in said.text
        return Eviction(said.time, said.author, said.text, preempted)
    return None


def _scale_up(events: Sequence[Event], unplaced: Sequence[Pod]) -> Message | None:
    """The autoscaler's last word on a pod that still waits, if that word is that a node is coming."""
    waiting = {pod.meta.uid for pod in unplaced}
    said = [
        e
        for e in events
        if e.meta.owner and e.meta.owner.uid in waiting and (e.reason in SCALE_UP or "ScaleUp" in e.reason)
    ]
    last = max(said, key=lambda event: event.time, default=None)
    return Message("The autoscaler", last.text, last.time) if last and last.reason in SCALE_UP else None
