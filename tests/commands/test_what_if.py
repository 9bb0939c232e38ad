"""`ktop what-if`, flag by flag: who starts, who is evicted, the kubectl line, and each error."""

import json
import shlex
import subprocess

import jsonschema
import pytest

from tests.conftest import DATA, ktop
from tests.lab import manifests as m
from tests.lab.world import World

QUEUED = {m.QUEUE_LABEL: "main"}
SCHEMA = json.loads((DATA.parents[1] / "docs/report.schema.json").read_text())


def later(world):
    world.now += 10
    return world


def kueue(node_cpu=64, **queue):
    """`chat` holds 6 of the 8 CPUs. `first` and then `second` wait for 4 each."""
    world = World(
        m.node("big", {"cpu": node_cpu}),
        m.flavor("a"),
        m.cluster_queue("q", {"a": {"cpu": 8}}, **queue),
        m.cluster_queue("other", {"a": {"cpu": 4}}),
        m.local_queue("x", "q"),
        m.local_queue("x", "other", name="spare"),
        m.obj(m.KUEUE, "WorkloadPriorityClass", "urgent", value=100),
    )
    world.admit(m.job("x", "chat", {"cpu": 6}, labels=QUEUED), "q", "a")
    for name in ("first", "second"):
        later(world).submit(m.job("x", name, {"cpu": 2}, 2, labels=QUEUED), said="insufficient unused quota for cpu")
    return world


def volcano():
    world = World(m.node("big", {"cpu": 64}), m.volcano_queue("root"))
    world.add(m.volcano_queue("v", {"cpu": 8}), m.volcano_queue("free", {"cpu": 8}))
    world.gang(m.volcano_job("x", "holder", "v", {"cpu": 6}), "Running")
    later(world).gang(m.volcano_job("x", "gang", "v", {"cpu": 2}, 2))
    return world


def namespace_quota(*waiters):
    world = World(m.node("big", {"cpu": 64}))
    world.run(m.job("x", "holder", {"cpu": 6}))
    world.quota("x", {"requests.cpu": 8}, {"requests.cpu": 6})
    for name in waiters:
        later(world).add(m.job("x", name, {"cpu": 5}))
    return world


def nodes():
    """`holder` fills the one node in service."""
    world = World(m.node("one", {"cpu": 5}), m.node("out", {"cpu": 4}, unschedulable=True))
    world.run(m.service("system", "agent", {"cpu": 1}, kind="DaemonSet"), "one")
    world.run(m.job("x", "holder", {"cpu": 4}), "one")
    later(world).run(m.job("x", "waiter", {"cpu": 4}), None)
    return world


@pytest.fixture
def what_if(tmp_path):
    def what_if(world, *changes, text=False):
        return ktop("what-if", "-f", world.dump(tmp_path / "dump"), *changes, *([] if text else ["-o", "json"]))

    return what_if


def effects(result):
    assert result.status == 0, result.err
    return {(effect["after"] or effect["before"])["name"]: effect for effect in result.json["effects"]}


def those(result, field):
    return {name for name, effect in effects(result).items() if effect[field]}


def commands(result):
    return [change["command"] for change in result.json["changes"]]


def test_stopping_a_holder_starts_those_that_then_fit(what_if):
    result = what_if(kueue(), "--stop", "x/chat")
    assert those(result, "starts_now") == {"first", "second"}
    assert commands(result) == ["kubectl delete jobs.batch/chat -n x"]
    for effect in result.json["effects"]:
        for side in ("before", "after"):
            jsonschema.validate(effect[side], {"$ref": "#/$defs/job", "$defs": SCHEMA["$defs"]})


def test_a_job_that_starts_either_way_is_not_denied(tmp_path):
    world = kueue()
    later(world).submit(m.job("x", "small", {"cpu": 1}, 2, labels={m.QUEUE_LABEL: "spare"}), queue="spare")
    out = ktop("what-if", "--pods", "x/small=1", "-f", world.dump(tmp_path / "f")).out
    assert "This lets no further job start now." in out and "Would start now" in out


def test_the_text_says_what_was_tried_and_who_starts(what_if):
    lines = what_if(kueue(), "--quota", "q:cpu=10", text=True).out.splitlines()
    assert lines[0] == "What if you raise the CPU quota of q (a) by 2 to 10"
    assert lines[3].startswith("This lets 1 job start now")
    assert lines[5] == "Would start now"
    assert lines[6].split()[0] == "x/first"


def test_room_that_the_job_ahead_takes_does_not_count(what_if):
    assert those(what_if(kueue(), "--quota", "q/a:cpu=10"), "starts_now") == {"first"}


def test_quota_for_a_job_that_then_finds_no_node_does_not_count(what_if):
    result = what_if(kueue(node_cpu=10), "--quota", "q/a:cpu=14")
    assert those(result, "starts_now") == {"first"}
    assert effects(result)["second"]["then_waits_for"] == "nodes"


def test_an_admitted_job_must_find_room_on_the_nodes_of_its_flavor(what_if):
    world = kueue(node_cpu=7)
    world.add(m.node("big", {"cpu": 7}, {"pool": "a"}), m.node("elsewhere", {"cpu": 64}))
    assert those(what_if(world, "--quota", "q/a:cpu=10"), "starts_now") == {"first"}
    world.add(m.flavor("a", nodeLabels={"pool": "a"}))
    assert those(what_if(world, "--quota", "q/a:cpu=10"), "starts_now") == set()


def test_a_resource_quota_promises_its_room_to_nobody_while_it_is_contested(what_if):
    assert those(what_if(namespace_quota("one"), "--stop", "holder"), "starts_now") == {"one"}
    contested = what_if(namespace_quota("one", "two"), "--stop", "holder")
    assert those(contested, "starts_now") == set()
    assert {effect["then_waits_for"] for effect in effects(contested).values()} == {"resourcequota"}
    raised = what_if(namespace_quota("one", "two"), "--quota", "x/compute:requests.cpu=16")
    assert those(raised, "starts_now") == {"one", "two"}
    assert commands(raised) == [
        """kubectl patch resourcequotas/compute -n x -p '{"spec":{"hard":{"requests.cpu":"16"}}}'"""
    ]


def test_a_moved_job_leaves_its_refusal_and_its_place_behind(what_if):
    result = what_if(kueue(), "--move", "first=spare")
    first, second = effects(result)["first"], effects(result)["second"]
    assert (first["starts_now"], first["after"]["queue"], first["after"]["message"]) == (True, "other", None)
    assert (second["before"]["position"], second["after"]["position"]) == (2, 1)
    assert '{"metadata":{"labels":{"kueue.x-k8s.io/queue-name":"spare"}}}' in commands(result)[0]


def test_a_higher_priority_goes_first_and_preempts(what_if):
    assert effects(what_if(kueue(), "--priority", "second=urgent"))["second"]["after"]["position"] == 1
    result = what_if(
        kueue(preemption={"withinClusterQueue": "LowerPriority"}, node_cpu=7), "--priority", "second=urgent"
    )
    assert "second" in those(result, "starts_now")
    assert those(result, "evicted") == {"chat"}


def test_a_higher_priority_preempts_on_the_nodes(what_if):
    world = nodes()
    world.add(m.obj("scheduling.k8s.io/v1", "PriorityClass", "high", value=10))
    result = what_if(world, "--priority", "waiter=high")
    assert (those(result, "starts_now"), those(result, "evicted")) == ({"waiter"}, {"holder"})
    assert commands(result) == [None]


def test_fewer_pods_change_in_place_and_more_completions_need_a_new_job(what_if):
    fewer = what_if(kueue(), "--pods", "second=1")
    assert those(fewer, "starts_now") == {"second"}
    assert commands(fewer) == ["""kubectl patch jobs.batch/second -n x -p '{"spec":{"parallelism":1}}'"""]
    more = what_if(kueue(), "--pods", "second=5")
    assert (effects(more)["second"]["after"]["verdict"], commands(more)) == ("never", [None])


def test_a_service_that_is_scaled_down_keeps_its_other_pods(what_if):
    world = World(m.node("big", {"cpu": 8}))
    world.run(m.service("x", "chat", {"cpu": 4}, 2))
    later(world).run(m.job("x", "waiter", {"cpu": 4}), None)
    result = what_if(world, "--pods", "chat=1")
    assert (those(result, "starts_now"), those(result, "evicted")) == ({"waiter"}, set())
    assert commands(result) == ["kubectl scale statefulsets.apps/chat -n x --replicas=1"]


@pytest.mark.parametrize(
    ("change", "command"),
    [
        ("--stop holder", "kubectl delete jobs.batch.volcano.sh/holder -n x"),
        ("--move gang=free", None),
        (
            "--quota v:cpu=10",
            """kubectl patch queues.scheduling.volcano.sh/v --type=merge -p '{"spec":{"capability":{"cpu":"10"}}}'""",
        ),
    ],
)
def test_volcano(what_if, change, command):
    result = what_if(volcano(), *change.split())
    assert (those(result, "starts_now"), commands(result)) == ({"gang"}, [command])


def test_a_smaller_gang_needs_fewer_pods_together(what_if):
    result = what_if(volcano(), "--pods", "gang=1")
    assert those(result, "starts_now") == {"gang"}
    patch = json.loads(shlex.split(commands(result)[0])[-1])
    assert {each["path"]: each["value"] for each in patch} == dict.fromkeys(
        ["/spec/minAvailable", "/spec/tasks/0/replicas", "/spec/tasks/0/minAvailable"], 1
    )


def test_a_queue_is_resumed_or_opened(what_if):
    held = what_if(kueue(stopPolicy="Hold"), "--resume", "q", "--quota", "q:cpu=10")
    assert those(held, "starts_now") == {"first"}
    assert (
        commands(held)[0]
        == """kubectl patch clusterqueues.kueue.x-k8s.io/q --type=merge -p '{"spec":{"stopPolicy":"None"}}'"""
    )
    world = volcano()
    world.add(m.volcano_queue("v", {"cpu": 20}) | {"status": {"state": "Closed"}})
    closed = what_if(world, "--resume", "v")
    assert those(closed, "starts_now") == {"gang"}
    words = shlex.split(commands(closed)[0])
    assert (json.loads(words[2])["action"], words[3:6]) == ("OpenQueue", ["|", "kubectl", "create"])


def test_a_suspended_job_is_resumed(what_if):
    world = World(m.node("big", {"cpu": 8}), m.job("x", "paused", {"cpu": 1}, spec={"suspend": True}))
    result = what_if(world, "--resume", "paused")
    assert those(result, "starts_now") == {"paused"}
    assert commands(result)[0].endswith("""'{"spec":{"suspend":false}}'""")


def test_a_drained_nodes_pods_are_wanted_again_but_not_a_daemon_sets(what_if):
    result = what_if(nodes(), "--drain", "one")
    assert those(result, "evicted") == {"holder"}
    assert effects(result)["holder"]["after"]["verdict"] == "stuck"
    assert commands(result) == ["kubectl drain node/one --ignore-daemonsets --delete-emptydir-data"]
    # The pod that has waited longer gets the other node.
    assert those(what_if(nodes(), "--drain", "one", "--uncordon", "out"), "starts_now") == {"waiter"}


def test_added_nodes_come_with_their_daemon_sets_pods(what_if):
    world = nodes()
    later(world).run(m.job("x", "small", {"cpu": 1}), None)
    assert those(what_if(world, "--add-nodes", "one=1"), "starts_now") == {"waiter"}
    assert those(what_if(world, "--add-nodes", "one=2"), "starts_now") == {"waiter", "small"}


def test_a_submitted_job_has_no_before(what_if, tmp_path):
    (tmp_path / "job").write_text(json.dumps(m.job("x", "new-7", {"cpu": 2}, labels=QUEUED)))
    result = what_if(kueue(), "--submit", tmp_path / "job")
    assert (effects(result)["new-7"]["before"], those(result, "starts_now")) == (None, {"new-7"})


SMALLER = '{"spec":{"template":{"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"1"}}}]}}}}'


@pytest.mark.parametrize(
    ("patch", "has_command"),
    [
        (f"job/x/second={SMALLER}", False),
        ('jobs.batch/second=[{"op":"replace","path":"/spec/parallelism","value":1}]', True),
        ('job/second={"metadata":{"labels":{"kueue.x-k8s.io/queue-name":"spare"}}}', True),
        ('lq/x/main={"spec":{"clusterQueue":"other"}}', False),
    ],
)
def test_a_patch_has_a_command_unless_the_field_is_immutable(what_if, patch, has_command):
    result = what_if(kueue(), "--patch", patch)
    assert len(those(result, "starts_now")) == 1
    assert bool(commands(result)[0]) == has_command


def test_a_strategic_merge_keeps_the_other_containers(what_if):
    world = World(m.node("big", {"cpu": 64}))
    job = m.job("x", "pair", {"cpu": 80})
    job["spec"]["template"]["spec"]["containers"].insert(0, m.container({"cpu": 3}, name="side"))
    world.add(job)
    assert effects(what_if(world, "--patch", f"job/pair={SMALLER}"))["pair"]["after"]["requests"] == {"cpu": 4}


def test_a_patch_that_drains_a_queue_or_taints_a_node_evicts(what_if):
    assert those(what_if(kueue(), "--patch", 'cq/q={"spec":{"stopPolicy":"HoldAndDrain"}}'), "evicted") == {"chat"}
    taint = 'node/big={"spec":{"taints":[{"key":"k","effect":"NoExecute"}]}}'
    assert those(what_if(kueue(), "--patch", taint), "evicted") == {"chat"}


def test_a_recording_can_be_patched():
    queue = next(
        q["name"]
        for q in ktop("status", "--demo", "-o", "json").json["queues"]
        if q["kind"] == "ClusterQueue" and q["waiting"]
    )
    result = ktop("what-if", "--demo", "-o", "json", "--patch", f'cq/{queue}={{"spec":{{"stopPolicy":"Hold"}}}}')
    assert "queue-stopped" in {effect["after"]["cause"] for effect in effects(result).values()}


def test_any_name_is_safe_to_paste(what_if, tmp_path):
    name = "a'; touch made; $(touch made) `touch made` \"b"
    world = World(m.node("big", {"cpu": 1}))
    world.run(m.job("x", name, {"cpu": 1}))
    [line] = commands(what_if(world, "--stop", name, "--context", "my lab"))
    script = f'kubectl() {{ printf "%s\\n" "$@"; }}; {line}'
    heard = subprocess.run(["sh", "-c", script], capture_output=True, text=True, cwd=tmp_path, check=True).stdout
    assert heard.splitlines() == ["--context", "my lab", "delete", f"jobs.batch/{name}", "-n", "x"]
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("--stop chta", "Did you mean chat?"),
        ("--stop chat --stop chat", "is gone by the time"),
        ("--move first=spar", "Did you mean spare?"),
        ("--move first=main", "already"),
        ("--priority first=urgnet", "Did you mean urgent?"),
        ("--pods first=many", "whole number"),
        ("--pods first=0", "whole number"),
        ("--pods first=2", "already"),
        ("--quota othr:cpu=1", "Did you mean other?"),
        ("--quota q/b:cpu=1", "Did you mean q/a?"),
        ("--quota q:cpus=1", "Did you mean cpu?"),
        ("--quota q:cpu=lots", "not a quantity"),
        ("--quota q:cpu=Gi", "not a quantity"),
        ("--quota q:cpu=-1", "0 or more"),
        ("--drain bgi", "Did you mean big?"),
        ("--uncordon big", "not cordoned"),
        ("--add-nodes big=100000", "from 1 to 1,000"),
        ("--resume q", "not stopped"),
        ("--resume othr", "Did you mean other?"),
        ("--resume first", "not suspended"),
        ("--submit /nowhere/job.yaml", "/nowhere/job.yaml"),
        ("--patch jbo/first={}", "Did you mean job?"),
        ("--patch job/frist={}", "Did you mean first?"),
        ("--patch job/first={", "not JSON"),
        ("--patch job/first=3", "must be a JSON object"),
        (f"--patch job/first={'[' * 200}", "too deeply nested"),
        ('--patch job/first={"spec":{"backoffLimit":1}}', "changes nothing that ktop reads"),
        ('--patch node/big={"status":{"allocatable":{"cpu":"1"}}}', "changes nothing that ktop reads"),
        ('--patch job/first={"spec":{"parallelism":"two"}}', "invalid"),
        ('--patch job/first={"spec":{"parallelism":-1}}', "negative"),
        (f"--patch job/first={SMALLER.replace('main', 'mian')}", "did you mean main?"),
        ('--patch job/first=[{"op":"replace","path":"/spec/no/such","value":1}]', "does not exist"),
        ('--patch job/first=[{"op":"jump"},3]', "not a valid JSON Patch"),
        ('--patch pod/chat-0={"metadata":{"labels":{"a":"b"}}}', "Patch its Job, chat, instead"),
    ],
)
def test_a_change_that_makes_no_sense_is_an_error_of_one_line(what_if, change, said):
    result = what_if(kueue(), *change.split())
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert said in result.err


@pytest.mark.parametrize("change", ["", "--move first", "--quota q=3", "--patch first={}"])
def test_a_change_of_the_wrong_form_is_wrong_usage(what_if, change):
    assert what_if(kueue(), *change.split()).status == 2


def test_bare_pods_are_stopped_resubmitted_or_lost(what_if):
    world = World(m.node("one", {"cpu": 4}))
    for name, cpu, node in (("holder", 4, {"nodeName": "one"}), ("waiter", 5, {})):
        later(world).add(m.obj("v1", "Pod", name, "x", spec=m.template(name, {"cpu": cpu})["spec"] | node))
    smaller = 'pod/waiter={"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"4"}}}]}}'
    result = what_if(world, "--stop", "holder", "--patch", smaller)
    assert (those(result, "starts_now"), commands(result)) == ({"waiter"}, ["kubectl delete pods/holder -n x", None])
    drained = what_if(world, "--drain", "one")
    assert (effects(drained)["holder"]["after"], commands(drained)[0].split()[-1]) == (None, "--force")


@pytest.mark.parametrize("own", [None, {"a": {"memory": "1Gi"}}, {"b": {"cpu": 1}}, {"b": {"memory": "1Gi"}}])
def test_a_cohort_can_be_given_a_quota_that_it_does_not_have(what_if, own):
    world = kueue(cohort="all")
    world.add(m.cohort("all", own))
    assert "This lets 1 job start now" in what_if(world, "--quota", "all/a:cpu=2", text=True).out


def test_a_cohort_without_an_object_points_to_its_queues(what_if):
    said = what_if(kueue(cohort="all"), "--quota", "all:cpu=2", text=True).err
    assert "Cohort all has no object" in said
    assert "such as q." in said


def test_a_pod_group_that_was_made_by_hand_does_not_shrink_with_its_job(what_if):
    world = volcano()
    spec = {"queue": "free", "minMember": 2, "minResources": {"cpu": "12"}}
    world.add(m.obj(m.VOLCANO, "PodGroup", "group", "x", spec=spec))
    for pod in world.children(world.run(m.job("x", "member", {"cpu": 6}, 2, schedulerName="volcano"), None)):
        pod["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": "group"}
    assert not any(each["starts_now"] for each in what_if(world, "--pods", "member=1").json["effects"])
