"""Each sort of remedy, and the laws that hold for all of them on seeded random clusters."""

from random import Random

import pytest

from ktop.cli.changes import ChangeReader
from ktop.cli.parser import build_parser
from ktop.monitor.problems import find_problems
from ktop.monitor.remedies.root_causes import fixes_for
from ktop.monitor.remedies.search import remedies_for
from ktop.monitor.what_if.changes import Stop, arguments_of
from ktop.monitor.what_if.outcome import finished, what_if
from ktop.report.remedies import remedy_in_words
from tests.commands.test_what_if import QUEUED, kueue, later, namespace_quota, nodes, volcano
from tests.lab import manifests as m
from tests.lab.world import World
from tests.monitor.test_fork import cluster

PARSER = build_parser()


def uid_of(world, name):
    world.picture(estimates=False)
    return next(uid for uid, job in world.monitor.jobs.items() if job.name == name)


def search(world, name, **options):
    return finished(remedies_for(world.monitor, uid_of(world, name), world.now, **options))


def offered(world, name, who=None, **options):
    found = search(world, name, **options).found
    return [" ".join(arguments_of(remedy.changes)) for remedy in found if who in (None, remedy.who)]


def in_words(world, name):
    return [remedy_in_words(world.picture(), remedy) for remedy in search(world, name).found]


def test_the_least_harmful_comes_first():
    assert offered(kueue(), "first") == [
        "--pods x/first=1",
        "--move x/first=spare",
        "--quota q/a:cpu=10",
        "--stop x/chat",
    ]


def test_a_raise_counts_the_job_ahead():
    assert offered(kueue(), "second", "admin") == ["--quota q/a:cpu=14"]


def test_a_raise_that_leaves_no_node_comes_with_nodes():
    assert offered(kueue(node_cpu=7), "first", "admin") == ["--quota q/a:cpu=10 --add-nodes big=1"]


def test_every_short_resource_is_raised():
    world = World(m.node("big", {"cpu": 64, "memory": "1Ti"}), m.flavor("a"), m.local_queue("x", "q"))
    world.add(m.cluster_queue("q", {"a": {"cpu": 8, "memory": "8Gi"}}))
    world.submit(m.job("x", "large", {"cpu": 3, "memory": "5Gi"}, 4, labels=QUEUED))
    assert offered(world, "large") == ["--pods x/large=1", "--quota q/a:cpu=12 --quota q/a:memory=20Gi"]


def test_volcano_is_raised_at_every_level_from_the_top_down():
    world = volcano()
    world.add(m.volcano_queue("org", {"cpu": 9}), m.volcano_queue("v", {"cpu": 8}, parent="org"))
    assert offered(world, "gang", "admin") == ["--quota org:cpu=10 --quota v:cpu=10"]


def test_a_resource_quota_is_raised_for_all_who_might_be_first():
    assert offered(namespace_quota("one"), "one") == ["--quota x/compute:requests.cpu=11", "--stop x/holder"]
    assert offered(namespace_quota("one", "two"), "one") == ["--quota x/compute:requests.cpu=16"]


def test_nodes_are_brought_back_or_added():
    assert offered(nodes(), "waiter") == ["--uncordon out", "--add-nodes one=1", "--add-nodes out=1", "--stop x/holder"]


def test_a_stopped_queue_is_resumed():
    assert offered(kueue(stopPolicy="Hold"), "first", "admin") == ["--resume q"]


def holders(**sizes):
    """They fill a queue, in which `waiter` needs 4 CPUs. The later ones have run for less time."""
    world = World(m.node("big", {"cpu": 64}), m.flavor("a"), m.local_queue("x", "q"))
    world.add(m.cluster_queue("q", {"a": {"cpu": sum(sizes.values())}}))
    for name, cpu in sizes.items():
        later(world).admit(m.job("x", name, {"cpu": cpu}, labels=QUEUED), "q", "a")
    later(world).submit(m.job("x", "waiter", {"cpu": 4}, labels=QUEUED))
    return world


def test_the_fewest_jobs_are_stopped_and_of_those_the_least_costly():
    assert offered(holders(old=4, young=4, tiny=2, small=2), "waiter", "holder") == ["--stop x/young"]


def test_work_that_is_nearly_done_is_spared():
    world = holders(one=2, two=2, almost=4)
    almost = world.find("Job", "almost")
    almost["spec"]["completions"] = 10
    world.add(almost | {"status": {"succeeded": 9}})
    assert offered(world, "waiter", "holder") == ["--stop x/two --stop x/one"]


def test_a_job_that_holds_gpus_idle_is_stopped_first():
    world = holders(old=4, young=4)
    assert offered(world, "waiter", "holder", is_idle=uid_of(world, "old").__eq__) == ["--stop x/old"]


def test_a_stuck_job_needs_only_the_service_stopped():
    world = holders(batch=3)
    world.add(m.cluster_queue("q", {"a": {"cpu": 5}}))
    world.admit(m.service("x", "chat", {"cpu": 2}, labels=QUEUED), "q", "a")
    assert offered(world, "waiter") == ["--quota q/a:cpu=6", "--stop x/chat"]


def test_a_blocker_at_the_head_of_the_line_is_stopped():
    world = World(m.node("big", {"cpu": 64}), m.flavor("a"), m.local_queue("x", "q"))
    world.add(m.cluster_queue("q", {"a": {"cpu": 8}}, queueingStrategy="StrictFIFO"))
    for name, cpu in {"head": 9, "small": 1}.items():
        later(world).submit(m.job("x", name, {"cpu": cpu}, labels=QUEUED))
    assert offered(world, "small") == ["--quota q/a:cpu=9", "--stop x/head"]


def plain(job, *objects):
    return World(m.node("big", {"cpu": 8, "gpu": 1}, {"pool": "batch"}), *objects, job)


@pytest.mark.parametrize(
    ("world", "said"),
    [
        (lambda: plain(m.job("x", "j", {"cpu": 9})), "Give each of its pods 8 CPU instead of 9"),
        (
            lambda: plain(m.job("x", "j", {"cpu": 3}, limits={"cpu": 3}), m.limit_range("x", max={"cpu": "2"})),
            "Give each of its containers 2 CPU instead of 3",
        ),
        (lambda: plain(m.job("x", "j", {"nvidia.com/gpus": 1})), "from nvidia.com/gpus to nvidia.com/gpu"),
        (lambda: plain(m.job("x", "j", {"cpu": 1}, nodeSelector={"pool": "bacth"})), "from pool=bacth to pool=batch"),
        (lambda: plain(m.job("x", "j", {"cpu": 1}, spec={"suspend": True})), "Resume it."),
        (
            lambda: plain(
                m.job("x", "j", {"cpu": 1}, priorityClassName="hihg"),
                m.obj("scheduling.k8s.io/v1", "PriorityClass", "high", value=1),
            ),
            "Change its priority class from hihg to high",
        ),
        (
            lambda: plain(
                m.job("x", "j", {"cpu": 20}), m.node("huge", {"cpu": 32}, taints=[{"key": "k", "effect": "NoSchedule"}])
            ),
            "Let its pods tolerate the taint k:NoSchedule",
        ),
    ],
    ids=["node", "limit range", "resource", "selector", "suspended", "class", "taint"],
)
def test_what_an_owner_can_fix(world, said):
    first = in_words(world(), "j")[0]
    assert said in first
    assert "It then starts now." in first


def test_a_job_is_sent_to_another_flavor():
    world = World(m.local_queue("x", "q"), m.cluster_queue("q", {"a": {"cpu": 1}, "b": {"cpu": 8}}))
    for name in "ab":
        world.add(m.node(name, {"cpu": 8}, {"pool": name}), m.flavor(name, nodeLabels={"pool": name}))
    world.submit(m.job("x", "j", {"cpu": 4}, labels=QUEUED, nodeSelector={"pool": "a"}))
    assert (
        offered(world, "j", "you")[0] == '--patch job/x/j={"spec":{"template":{"spec":{"nodeSelector":{"pool":"b"}}}}}'
    )


def test_a_topology_is_loosened_by_one_level_or_to_a_preference():
    levels = [{"nodeLabel": label} for label in ("block", "rack", "kubernetes.io/hostname")]
    world = World(m.obj(m.KUEUE, "Topology", "t", spec={"levels": levels}), m.local_queue("x", "q"))
    world.add(m.flavor("a", nodeLabels={"block": "1"}, topologyName="t"), m.cluster_queue("q", {"a": {"cpu": 8}}))
    world.add(
        *(m.node(name, {"cpu": 4}, {"block": "1", "rack": name, "kubernetes.io/hostname": name}) for name in "mn")
    )
    job = m.job("x", "j", {"cpu": 4}, 2, labels=QUEUED)
    job["spec"]["template"]["metadata"]["annotations"] = {"kueue.x-k8s.io/podset-required-topology": "rack"}
    world.submit(job, topologyRequest={"required": "rack"})
    assert [words.partition(",")[0] for words in in_words(world, "j")[:2]] == [
        "Require one block for its pods instead of one rack",
        "Prefer one rack for its pods instead of requiring it",
    ]


def test_a_remedy_names_who_else_gains_or_loses():
    assert "That also frees x/second." in in_words(kueue(), "first")[-1]
    urgent = m.job("x", "j", {"cpu": 9}, priorityClassName="high")
    world = plain(urgent, m.obj("scheduling.k8s.io/v1", "PriorityClass", "high", value=1))
    world.run(m.job("x", "victim", {"cpu": 1}))
    assert in_words(world, "j")[0].endswith("It then starts now. That sets back x/victim.")


def test_what_cannot_be_read_is_said_and_not_guessed():
    world = World(*namespace_quota("one").objects.values(), hidden=["nodes"])
    assert search(world, "one").untried == ["nodes"]
    assert all("as far as ktop can see (not checked: nodes)" in words for words in in_words(world, "one"))
    blind = search(World(*kueue().objects.values(), hidden=["clusterqueues.kueue.x-k8s.io"]), "first")
    assert (blind.found, "quota" in blind.untried) == ([], True)


def test_the_search_is_bounded_and_pauses_after_each_try():
    world = kueue()
    assert len(list(remedies_for(world.monitor, uid_of(world, "first"), world.now))) > search(world, "first").tries > 2
    short = search(world, "first", most_tries=2)
    assert (short.tries, short.untried) == (2, ["more"])


def test_a_root_cause_gets_one_remedy_with_all_that_it_frees():
    world = kueue(stopPolicy="Hold")
    picture = world.picture()
    [problem] = find_problems(picture, picture.jobs.values())
    fix = finished(fixes_for(world.monitor, [problem], world.now))[problem.key]
    assert (arguments_of(fix.changes), fix.frees) == (["--resume", "q"], 2)


def works(world, picture, words, uid):
    """Through the command's own parser."""
    reader = ChangeReader(world.monitor, picture, "", {})
    changes = [reader.read(*change) for change in PARSER.parse_args(["what-if", *words]).changes or ()]
    effects = finished(what_if(world.monitor, changes, world.now)).effects
    effect = next((each for each in effects if each.view.job.uid == uid), None)
    if picture.jobs[uid].needs_a_person:
        return effect is not None and effect.after.finding.verdict == "starts"
    return effect is not None and effect.starts_now


@pytest.mark.whole_cluster
@pytest.mark.parametrize("seed", range(4))
def test_each_remedy_works_and_no_job_can_be_left_out_of_a_set_to_stop(seed):
    objects, now = cluster(seed)
    world = World(*objects, now=now)
    picture = world.picture()
    waiting = sorted(uid for uid, view in picture.jobs.items() if view.finding and view.finding.cause != "starting")
    remedies = [
        r for uid in Random(seed).sample(waiting, 4) for r in finished(remedies_for(world.monitor, uid, now)).found
    ]
    assert len(remedies) >= 3
    for remedy in remedies:
        assert works(world, picture, arguments_of(remedy.changes), remedy.uid)
        for left_out in (change for change in remedy.changes if isinstance(change, Stop)):
            rest = [change for change in remedy.changes if change is not left_out]
            assert not works(world, picture, arguments_of(rest), remedy.uid)
