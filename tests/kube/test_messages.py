import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktop.kube.quantity import ONE
from ktop.kube.refusal import parse_refusal, refusal_in
from ktop.systems.kueue.messages import parse_message
from ktop.systems.volcano import messages as volcano

EXCEEDED = (
    "exceeded quota: q, requested: limits.memory=2Gi,pods=1, used: "
    "limits.memory=3Gi,pods=2, limited: limits.memory=4Gi,pods=2"
)
REFUSALS = [
    (f'Error creating: pods "a-x" is forbidden: {EXCEEDED}', "exceeded"),
    (
        f'Error creating pods: [&errors.StatusError{{Message:"pods \\"x\\" is forbidden: {EXCEEDED}"}}]',
        "exceeded",
    ),
    ('pods "a" is forbidden: failed quota: q: must specify limits.cpu for: a,b; requests.memory for: a', "unsized"),
    ('pods "a" is forbidden: status unknown for quota: q, resources: cpu', "uncounted"),
    (
        'pods "a" is forbidden: [maximum cpu usage per Container is 2, but limit is 4, and so on]',
        "rejected",
    ),
    (
        'pods "a" is forbidden: cpu max limit to request ratio per Container is 2, but provided ratio is 4.000000',
        "rejected",
    ),
    ("insufficient quota to match these scopes: [{PriorityClass In [a b]}]", "rejected"),
    (
        'Pod "p" is invalid: Invalid value: "4": must be less than or equal to cpu limit of 2',
        "rejected",
    ),
    ('admission webhook "policy.example.com" denied the request: no', "denied"),
    ('pods "a" is forbidden: User "bob" cannot create resource "pods"', "denied"),
    ('pods "a" is forbidden: User "bob" cannot patch resource "pods"', None),
    ("no PriorityClass with name urgent was found", "denied"),
    ("Back-off restarting failed container", None),
]
FRAME = "couldn't assign flavors to pod set main: "
KUEUE = [
    (f"{FRAME}insufficient unused quota for cpu in flavor a, 1500m more needed", "quota", ""),
    (f"{FRAME}insufficient unused quota in cohort for cpu in flavor a, 2 more needed", "quota", ""),
    (f"{FRAME}borrowing limit for cpu in flavor a exceeded", "quota", ""),
    (f"{FRAME}insufficient quota for cpu in flavor a in ClusterQueue", "exceeds-quota", "a"),
    (f"{FRAME}insufficient quota for cpu in flavor a.b, request > maximum capacity (9 > 8)", "exceeds-quota", "a.b"),
    (
        (
            f"{FRAME}insufficient quota for cpu in flavor a, previously considered podsets "
            "requests (4) + current podset request (5) > maximum capacity (8)"
        ),
        "exceeds-quota",
        "",
    ),
    (f"{FRAME}resource nvidia.com/gpu unavailable in ClusterQueue", "resource-not-covered", ""),
    (
        f"{FRAME}flavor a doesn't match node affinity, untolerated taint {{spot true NoSchedule <nil>}} in flavor b",
        "no-flavor",
        "a b",
    ),
    (f'{FRAME}topology "t" allows to fit only 1 out of 4 pod(s)', "nodes", ""),
    (
        f"{FRAME}insufficient unused quota for cpu in flavor a, 1 more needed. Pending the preemption of 2 workload(s)",
        "preempting",
        "",
    ),
    ("LocalQueue mian doesn't exist", "queue-missing", ""),
    ("ClusterQueue a is inactive", "queue-inactive", ""),
    ("workload namespace doesn't match ClusterQueue selector", "namespace-not-allowed", ""),
    ("resources didn't satisfy LimitRange constraints: too big", "invalid-request", ""),
    ("Workload no longer fits after processing another workload", "behind", ""),
    ("something from the future", None, ""),
]


@pytest.mark.parametrize(("text", "kind"), REFUSALS)
def test_refusals(text, kind):
    refusal = parse_refusal(text)
    assert (refusal and refusal.kind) == kind
    if kind == "exceeded":
        assert (refusal.quota, refusal.limited) == ("q", {"limits.memory": 4 * 2**30 * ONE, "pods": 2 * ONE})


@pytest.mark.parametrize(("text", "kind"), REFUSALS)
def test_a_refusal_reads_the_same_without_the_text_around_it(text, kind):
    kept = refusal_in(f"password=hunter2\n{text}\npassword=hunter2")
    assert "hunter2" not in kept
    assert (parse_refusal(kept), refusal_in(kept)) == (parse_refusal(text), kept)


@pytest.mark.parametrize(
    "words", [EXCEEDED, "failed quota: q: must specify limits.cpu", 'serviceaccount "s" not found']
)
def test_sparks_client_adds_a_sentence_that_is_left_out(words):
    refusal = f'pods "a" is forbidden: {words}'
    assert refusal_in(f"POST at: https://k8s/pods. Message: {refusal}. Received status: Status(code=403)") == refusal


@pytest.mark.parametrize("lead", ["main: Error (exit code 1)", '"step-apply" exited with code 1'])
def test_a_containers_last_words_are_no_refusal(lead):
    assert refusal_in(f'{lead}: pods "a" is forbidden: {EXCEEDED}') == ""


@pytest.mark.parametrize(("text", "cause", "refused_for_good"), KUEUE)
def test_kueue_messages(text, cause, refused_for_good):
    said = parse_message(text)
    assert (said.cause, sorted(said.too_small | said.ineligible)) == (cause, refused_for_good.split())


@pytest.mark.parametrize(
    ("text", "reported"),
    [
        (
            ("queue resource quota insufficient: insufficient cpu, insufficient nvidia.com/gpu"),
            ("quota", "cpu, nvidia.com/gpu"),
        ),
        ("resource in cluster is overused", ("quota", "")),
        ("3/0 tasks in gang unschedulable: pod group is not ready", (None, "")),
    ],
)
def test_volcano_messages(text, reported):
    assert volcano.parse_message(text) == reported


@given(
    st.sampled_from([entry[0] for entry in REFUSALS + KUEUE]),
    st.integers(0, 200),
    st.integers(0, 8),
    st.text(max_size=12),
)
def test_a_damaged_message_parses_to_something_sane(text, at, cut, inserted):
    damaged = text[:at] + inserted + text[at + cut :]
    refusal, said = parse_refusal(damaged), parse_message(damaged)
    assert refusal is None or refusal.quota in damaged
    assert all(short.flavor in damaged and short.resource in damaged for short in said.shortfall + said.excess)
    assert volcano.parse_message(damaged).cause in (None, "quota", "nodes")
