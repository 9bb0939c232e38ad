"""Every reason and every doubt can be put into words."""

from typing import get_args

import pytest

from ktop.kube.admission import Violation
from ktop.kube.node import NODES
from ktop.kube.quantity import ONE
from ktop.kube.shape import SchedulingRule
from ktop.model import doubts, reasons
from ktop.model.findings import Finding
from ktop.model.placement import Mismatch
from ktop.report.reasons.catalogue import words_for
from ktop.report.reasons.doubts import caveat, doubt_in_words
from ktop.report.reasons.words import Wait
from ktop.systems.resourcequota.wording import MustSpecify
from tests.screen import scenes

REQUIRED_FIELDS = {
    reasons.ResourceNotCovered: {"resource": "cpu"},
    reasons.OutOfBounds: {"violation": Violation("max", "cpu", "Container", asked=2 * ONE, allowed=ONE)},
    reasons.Rejected: {"message": "no"},
    reasons.MissingReference: {"noun": "volume claim", "namespace": "x", "name": "data", "nearest": ""},
    reasons.Stalled: {"clear_since": 0},
}
REASONS = [
    reason
    for reason in vars(reasons).values()
    if isinstance(reason, type)
    and issubclass(reason, reasons.Reason)
    and reason not in (reasons.Reason, reasons.SystemReason, reasons.ReasonWithFigures)
]
DOUBTS = {
    doubts.CannotRead(NODES): "Nodes",
    doubts.NotModelled(SchedulingRule.HOST_PORTS): "host ports",
    doubts.MayAddNodes(has_autoscaler=True): "what the node autoscaler may add",
    doubts.MayAddNodes(has_autoscaler=False): "whether there is a node autoscaler",
    doubts.NodesStarting(): "nodes that have not finished starting",
    doubts.SchedulingGate("example.com/data"): "the scheduling gate example.com/data",
    doubts.RunsElsewhere(): "the cluster that it was sent to",
    doubts.Contradicted(): "a rule that a running job disproves",
    doubts.Unexplained(was_refused=True): "why it was refused",
}


@pytest.fixture(scope="module")
def words():
    picture = scenes.small().picture()
    view = next(view for view in picture.jobs.values() if view.finding)

    def of(reason):
        finding = Finding("unknown", reason, system=None, queue="team", doubt=doubts.CannotRead(NODES))
        return words_for(reason, Wait(picture, view, finding, picture.time))

    return of


@pytest.mark.parametrize("kind", REASONS, ids=lambda kind: kind.__name__)
def test_every_reason_has_a_brief_form_and_sentences(words, kind):
    brief, full = words(kind(**REQUIRED_FIELDS.get(kind, {})))
    # The outlook column already says "loading", and a doubt has a sentence of its own.
    assert bool(brief) == (kind is not reasons.Loading)
    assert full.endswith(".") == (kind not in (reasons.Unreadable, reasons.Unmodelled))


def test_a_systems_own_reason_words_itself(words):
    reason = MustSpecify("requests.cpu")
    assert words(reason) == (reason.brief("team"), reason.explanation("team"))


def test_flavors_are_listed_with_what_rules_them_out_where_that_is_known(words):
    explained = reasons.NoFlavor((("a100", Mismatch("taint", "gpu:NoSchedule")), ("t4", Mismatch("affinity"))))
    assert "(a100: taint gpu:NoSchedule; t4: node affinity)" in words(explained).full
    assert "(a100, t4)" in words(reasons.NoFlavor((("a100", None), ("t4", None)))).full


def test_every_doubt_has_wording():
    assert {type(doubt) for doubt in DOUBTS} == set(get_args(doubts.Doubt))
    assert {doubt: doubt_in_words(doubt) for doubt in DOUBTS} == DOUBTS


def test_every_scheduling_rule_has_wording_of_its_own():
    assert len({doubt_in_words(doubts.NotModelled(rule)) for rule in SchedulingRule}) == len(SchedulingRule)


@pytest.mark.parametrize(
    ("reason", "evidence", "sentence"),
    [
        (reasons.Unreadable(), "computed", "It depends on Nodes, which ktop cannot read."),
        (reasons.Unmodelled(), "computed", "It depends on Nodes, which ktop cannot judge."),
        (reasons.QuotaInUse(), "computed", "Whether it starts depends on Nodes, which ktop cannot judge."),
        (reasons.QuotaInUse(), "reported", "Whether it starts depends on Nodes, which ktop cannot read."),
    ],
)
def test_a_caveat_says_whether_ktop_cannot_read_or_cannot_judge(reason, evidence, sentence):
    assert caveat(Finding("unknown", reason, None, evidence=evidence, doubt=doubts.CannotRead(NODES))) == sentence
