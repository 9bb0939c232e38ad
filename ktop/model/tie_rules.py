"""For each waiting pod, the marks that its own rules and those of its neighbours make it check and carry."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ktop.kube.meta import Labels
from ktop.kube.pod import PODS, Pod
from ktop.kube.pod_rules import PodRules, SpreadRule, Term
from ktop.kube.shape import SchedulingRule
from ktop.kube.ties import TieKind
from ktop.model.job import Job
from ktop.model.marks import (
    Avoids,
    Mark,
    Matches,
    SelectorIndex,
    UsesClaim,
    avoided_by,
    in_the_way_of,
    knows_namespaces_of,
    marks_of_port,
    selector_of,
)
from ktop.model.store import Store
from ktop.model.volumes import PodVolumes, Volumes
from ktop.model.waiting_pods import WaitingPod, uses_claims, waiting_pods

_NO_RULES = PodRules()


class Check(NamedTuple):
    kind: TieKind
    mark: Mark
    topology_key: str = ""
    spread: SpreadRule | None = None


@dataclass
class Newcomer:
    """One waiting pod, or all that a template has yet to make."""

    replicas_index: int
    pod: WaitingPod
    volumes: PodVolumes
    checks: list[Check] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    unmodelled: tuple[SchedulingRule, ...] = ()


class TieRules:
    def __init__(self, store: Store, waiting: Iterable[Job], volumes: Volumes) -> None:
        self._store = store
        self._volumes = volumes
        self._selectors = SelectorIndex(store)
        self._avoiders: defaultdict[Matches, dict[Avoids, None]] = defaultdict(dict)
        self.newcomers: dict[str, list[Newcomer]] = {}
        """By the uid of each job that a rule or a volume may concern."""

        for pod in store.find(PODS, "repels", True):
            for avoids in self._avoided_by(pod):
                self._note(avoids)
        plain = []
        for job in waiting:
            if any(replicas.shape.rules for replicas in job.replicas) or uses_claims(job):
                self.newcomers[job.uid] = list(self._with_their_own_rules(job))
            else:
                plain.append(job)
        for job in plain:
            if self._selectors.reaches(job.namespace):
                self.newcomers[job.uid] = list(self._with_their_own_rules(job))

    def match(self, job: Job) -> None:
        """Adds what other pods' rules say about the job's. All the selectors are known by now."""
        for newcomer in self.newcomers[job.uid]:
            for matches in self._selectors.matching(job.namespace, newcomer.pod.labels):
                newcomer.marks.append(matches)
                for avoids in self._avoiders.get(matches, ()):
                    newcomer.checks.append(Check("repelled", avoids, avoids.topology_key))

    def marks_of(self, pod: Pod) -> Iterator[Mark]:
        """For a pod that is on a node."""
        namespace = pod.meta.namespace
        for matches in self._selectors.matching(namespace, pod.meta.labels):
            if matches.counts_terminating or not pod.meta.deleting:
                yield matches
        for name in pod.claims:
            yield UsesClaim(namespace, name)
        if pod.shape.rules:
            yield from self._avoided_by(pod)
            for port in pod.shape.rules.ports:
                yield from marks_of_port(port)

    def _avoided_by(self, pod: Pod) -> Iterator[Avoids]:
        for term in (pod.shape.rules or _NO_RULES).anti_affinity:
            if knows_namespaces_of(self._store, term):
                yield avoided_by(term, pod.meta.namespace, pod.meta.labels)

    def _note(self, avoids: Avoids) -> None:
        self._selectors.add(avoids.pods)
        self._avoiders[avoids.pods][avoids] = None

    def _with_their_own_rules(self, job: Job) -> Iterator[Newcomer]:
        for index, replicas in enumerate(job.replicas):
            for pod in waiting_pods(job, replicas):
                newcomer = Newcomer(index, pod, self._volumes.of(job.namespace, pod))
                for name in newcomer.volumes.exclusive:
                    newcomer.marks.append(UsesClaim(job.namespace, name))
                    newcomer.checks.append(Check("claim", UsesClaim(job.namespace, name)))
                if rules := replicas.shape.rules:
                    self._add_ports(newcomer, rules)
                    self._add_affinity(newcomer, rules, job.namespace)
                    self._add_spread(newcomer, rules, job.namespace)
                yield newcomer

    def _can_evaluate(self, terms: Iterable[Term], pod: WaitingPod) -> bool:
        """A label that a template lacks may be one that its controller adds."""
        return all(
            knows_namespaces_of(self._store, term) and (pod.exists or _has_the_keys_of(term, pod.labels))
            for term in terms
        )

    @staticmethod
    def _add_ports(newcomer: Newcomer, rules: PodRules) -> None:
        for port in rules.ports:
            newcomer.marks += marks_of_port(port)
            newcomer.checks += [Check("port", mark) for mark in in_the_way_of(port)]

    def _add_affinity(self, newcomer: Newcomer, rules: PodRules, namespace: str) -> None:
        labels = newcomer.pod.labels
        if not self._can_evaluate(rules.affinity + rules.anti_affinity, newcomer.pod):
            newcomer.unmodelled += (SchedulingRule.POD_AFFINITY,)
            return
        for term in rules.anti_affinity:
            avoids = avoided_by(term, namespace, labels)
            self._note(avoids)
            newcomer.marks.append(avoids)
            newcomer.checks.append(Check("anti-affinity", avoids.pods, term.topology_key))
        if rules.affinity:
            # The scheduler counts only the pods that match every one of the terms.
            wanted = Matches(tuple(dict.fromkeys(selector_of(term, namespace, labels) for term in rules.affinity)))
            self._selectors.add(wanted)
            newcomer.checks += [Check("affinity", wanted, term.topology_key) for term in rules.affinity]

    def _add_spread(self, newcomer: Newcomer, rules: PodRules, namespace: str) -> None:
        if not self._can_evaluate((rule.term for rule in rules.spread), newcomer.pod):
            newcomer.unmodelled += (SchedulingRule.TOPOLOGY_SPREAD,)
            return
        for rule in rules.spread:
            counted = Matches((selector_of(rule.term, namespace, newcomer.pod.labels),), counts_terminating=False)
            self._selectors.add(counted)
            newcomer.checks.append(Check("spread", counted, rule.term.topology_key, rule))


def _has_the_keys_of(term: Term, labels: Labels) -> bool:
    return all(key in labels for key in term.same_keys + term.different_keys)
