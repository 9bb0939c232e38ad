"""`ktop fit` charges a manifest for the object itself, as well as for its pods."""

import json

import pytest

from tests.conftest import ktop
from tests.lab import manifests as m
from tests.rules.resourcequota.cluster import Namespace


@pytest.mark.parametrize(
    ("allowed", "ttl", "answer"), [(2, {}, "now"), (1, {}, "stuck"), (1, {"ttlSecondsAfterFinished": 60}, "waits")]
)
def test_a_new_job_needs_a_place_in_the_count_of_jobs(tmp_path, allowed, ttl, answer):
    world = Namespace(m.namespace("team"))
    world.run(m.job("team", "holder", {"cpu": 1}, spec=ttl))
    world.limit({"count/jobs.batch": allowed}, {"count/jobs.batch": 1})
    (tmp_path / "manifest").write_text(json.dumps(m.job("team", "new", {"cpu": 1})))
    [found] = ktop("fit", tmp_path / "manifest", "-f", world.dump(tmp_path / "cluster"), "-o", "json").json["manifests"]
    assert found["answer"] == answer
