"""The remedies in `ktop why` and `ktop problems`."""

import jsonschema

from tests.commands.test_what_if import SCHEMA, kueue, later
from tests.conftest import ktop
from tests.lab import manifests as m


def test_why_lists_remedies_that_what_if_confirms(tmp_path):
    dump = kueue().dump(tmp_path / "dump")
    report = ktop("why", "first", "-f", dump, "-o", "json").json
    jsonschema.validate(report, SCHEMA)
    last = report["jobs"][0]["remedies"][-1]
    assert (last["who"], last["what_if"]) == ("holder", ["--stop", "x/chat"])
    assert last["command"] == "kubectl delete jobs.batch/chat -n x"
    effects = ktop("what-if", "-f", dump, "-o", "json", *last["what_if"]).json["effects"]
    assert "first" in [effect["after"]["name"] for effect in effects if effect["starts_now"]]


def test_a_remedy_takes_the_place_of_the_advice(tmp_path):
    dump = kueue().dump(tmp_path / "dump")
    text = ktop("why", "first", "-f", dump).out
    assert "You can run it with 1 pod instead of 2. It then starts now." in text
    assert "It fits now with" not in text
    assert ktop("why", "chat", "-f", dump, "-o", "json").json["jobs"][0]["remedies"] == []


def test_problems_puts_first_the_remedy_that_frees_the_most(tmp_path):
    world = kueue(stopPolicy="Hold")
    world.add(m.cluster_queue("other", {"a": {"cpu": 60}}))
    later(world).submit(m.job("x", "lost", {"cpu": 20}, 3, labels={m.QUEUE_LABEL: "sprae"}), queue="sprae")
    problems = ktop("problems", "-f", world.dump(tmp_path / "dump"), "-o", "json").json["problems"]
    assert [(problem["fix"]["what_if"][:2], problem["fix"]["frees"]) for problem in problems[:2]] == [
        (["--resume", "q"], 2),
        (["--move", "x/lost=spare"], 1),
    ]
    assert problems[0]["remedy"].startswith("Resume queue q.")


def test_in_the_demo_stopping_the_idle_holder_comes_first():
    [job] = ktop("why", "language/pretrain-51", "--demo", "-o", "json").json["jobs"]
    assert len(job["remedies"]) > 1 and job["remedies"][0]["what_if"] == ["--stop", "vision/notebook"]
