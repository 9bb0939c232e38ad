import msgspec
import pytest

from ktop.kube.admission import LIMIT_RANGES, violations, with_defaults
from ktop.kube.meta import Meta
from ktop.kube.pod_spec import PodSpec
from ktop.kube.quantity import as_number
from ktop.kube.selectors import matches_all, parse_selector
from ktop.kube.shape import shape_of
from ktop.model.people import UserRule, name_stem
from tests.lab import manifests as m


def shape(**spec):
    return shape_of(msgspec.convert(spec, PodSpec))


def cpu(amount, **rest):
    return m.container({"cpu": amount}, **rest)


def limit_range(**limits):
    return [
        LIMIT_RANGES.read(msgspec.convert(m.limit_range("a", **limits), LIMIT_RANGES.wire), Meta("a", "limits", "u"))
    ]


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        ({"containers": [cpu(1), cpu(2)]}, 3),
        ({"containers": [cpu(1)], "initContainers": [cpu(5)]}, 5),
        ({"containers": [cpu(1)], "initContainers": [cpu(2, restartPolicy="Always"), cpu(5)]}, 7),
        ({"containers": [cpu(1)], "initContainers": [cpu(5), cpu(2, restartPolicy="Always")]}, 5),
        ({"containers": [cpu(1)], "overhead": {"cpu": "250m"}}, 1.25),
        ({"containers": [cpu(1)], "resources": {"requests": {"cpu": 4}}}, 4),
    ],
)
def test_a_pods_request(spec, cores):
    assert as_number(shape(**spec).requests["cpu"]) == cores


def test_pods_take_their_limit_first_and_kueue_takes_the_default_first():
    template, ranges = shape(containers=[m.container(limits={"cpu": 4})]), limit_range(defaultRequest={"cpu": "1"})
    assert [as_number(with_defaults(template, ranges, first).requests["cpu"]) for first in (True, False)] == [4, 1]


@pytest.mark.parametrize(
    ("limits", "rule"),
    [
        ({"max": {"cpu": "2"}}, "max"),
        ({"min": {"cpu": "4"}}, "min"),
        ({"default": {"cpu": "2"}}, "limit"),
        ({"default": {"cpu": "9"}, "maxLimitRequestRatio": {"cpu": "2"}}, "ratio"),
        ({"max": {"cpu": "3"}}, None),
    ],
)
def test_limit_range_bounds(limits, rule):
    ranges = limit_range(**limits)
    assert (
        next((v.rule for v in violations(with_defaults(shape(containers=[cpu(3)]), ranges, True), ranges)), None)
        == rule
    )


@pytest.mark.parametrize(("container", "cores"), [(m.container(), 6), (cpu(2), 2), (m.container(limits={"cpu": 3}), 3)])
def test_a_pod_level_limit_is_the_request_unless_a_container_itself_asks(container, cores):
    template = shape(containers=[container], resources={"limits": {"cpu": 6}})
    assert as_number(with_defaults(template, limit_range(defaultRequest={"cpu": "1"}), True).requests["cpu"]) == cores


def test_equal_specs_share_one_shape_wherever_they_run():
    assert shape(containers=[cpu(1)], nodeName="a") is shape(containers=[cpu("1000m")], nodeName="b")


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("a=1", True),
        ("a==1,b!=1", True),
        ("a in (2, 1)", True),
        ("a notin (1)", False),
        ("!c", True),
        ("c", False),
        ("b>1", True),
    ],
)
def test_label_selectors(selector, matches):
    assert matches_all(parse_selector(selector), {"a": "1", "b": "2"}) == matches


@pytest.mark.parametrize(
    "name", ["lr-search-12", "lr-search-0.01-s3", "lr-search-x7kqp", "lr-search-zwxbd", "lr-search"]
)
def test_runs_share_a_stem(name):
    assert name_stem(name) == "lr-search"


def test_the_user_is_a_person_not_an_operator():
    tags = [{"app.kubernetes.io/created-by": "kuberay-operator", "team": "x"}, {"hub.jupyter.org/username": "ana"}]
    assert (UserRule().user_in(tags), UserRule("team").user_in(tags)) == ("ana", "x")
