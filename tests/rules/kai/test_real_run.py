"""What the case from a real KAI holds beyond the fates that tests/rules/test_cases.py compares."""

import gzip
import json
import re

import pytest

from tests.conftest import DATA
from tests.rules.kai.cluster import GPU, Kai

CASE = DATA / "cases/kai-0.17"
METRIC = re.compile(r'kai_queue_fair_share_(\w+)\{.*queue_metadata_name="([^"]+)".*\} (\S+)')


@pytest.mark.parametrize(
    ("metric", "resource", "unit"), [("gpu", GPU, 1), ("cpu_cores", "cpu", 1), ("memory_gb", "memory", 1e9)]
)
def test_fair_shares_are_those_in_the_schedulers_metrics(metric, resource, unit):
    objects = json.loads(gzip.decompress((CASE / "snapshot.json.gz").read_bytes()))["items"]
    nodes = [o for o in objects if o["kind"] == "Node"]
    world = Kai(*(o for o in objects if o["kind"] not in ("Node", "Event")), nodes=nodes)
    lines = METRIC.findall((CASE / "fair-shares.txt").read_text())
    reported = {queue: float(value) * unit for name, queue, value in lines if name == metric}
    assert len(reported) == 38
    assert world.fair_shares(resource) == pytest.approx(reported)
