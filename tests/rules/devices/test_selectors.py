"""The right values are those of cel/compile_test.go in Kubernetes' dynamic-resource-allocation, and of the CEL spec."""

import pytest

from ktop.kube.dra.selector import Selector
from ktop.kube.dra.slices import RESOURCE_SLICES
from tests.lab.world import World
from tests.rules.devices.cluster import resource_slice

FIELDS = {
    "attributes": {
        "productName": {"string": "NVIDIA A100-SXM4-80GB"},
        "index": {"int": 0},
        "healthy": {"bool": False},
        "driverVersion": {"version": "550.54.15"},
        "resource.kubernetes.io/pcieRoot": {"string": "pci0000:00"},
    },
    "capacity": {"memory": {"value": "80Gi"}},
}
OWN = "device.attributes['gpu.example.com']"
MEMORY = 'device.capacity["gpu.example.com"].memory'


def devices(*fields):
    [read] = World(resource_slice("a", list(fields))).monitor.store.all(RESOURCE_SLICES)
    return read.devices


@pytest.fixture(scope="module")
def device():
    return devices(FIELDS)[0]


@pytest.mark.parametrize(
    ("expression", "matches"),
    [
        ("device.driver == 'gpu.example.com'", True),
        ('device.driver != "gpu.example.com" // a comment', False),
        (f"{OWN}.index < 1 && !{OWN}.healthy", True),
        (f"{OWN}['index'] in [1, 2,] || {OWN}.index >= 1", False),
        (f"{OWN}.index == false", False),
        (f"{OWN}.healthy ? false : true", True),
        ("true || false && false", True),
        ("device.attributes['resource.kubernetes.io'].pcieRoot.startsWith('pci0')", True),
        (f"{OWN}.productName.lowerAscii().matches('^.*a100.*$')", True),
        (rf"{OWN}.productName.matches(r'(?i)(h100|h200)-\w+')", False),
        (f"{OWN}.productName.contains('A100') && {OWN}.productName.endsWith('40GB')", False),
        (f"{MEMORY}.compareTo(quantity('80Gi')) >= 0", True),
        (f"{MEMORY}.isGreaterThan(quantity('86G'))", False),
        (f"{MEMORY} == quantity('81920Mi')", True),
        (f"{OWN}.driverVersion.isGreaterThan(semver('550.9.0'))", True),
        (f"{OWN}.driverVersion.isLessThan(semver('550.54.15-rc.1'))", False),
        (f"{OWN}.driverVersion.major() == 550", True),
        (f"has({OWN}.index) && !('profile' in {OWN})", True),
        ("has(device.attributes['other.example.com'].index)", False),
        (f"{OWN}.?profile.orValue('none') == 'none'", True),
        (f"cel.bind(gpu, {OWN}, gpu.index == 0 && gpu.healthy)", False),
        # An error counts only if it decides.
        (f"{OWN}.profile == '1g'", None),
        (f"{OWN}.profile == '1g' && false", False),
        (f"{OWN}.profile == '1g' || true", True),
        (f"{OWN}.profile == '1g' || false", None),
        (f"{OWN}.index", None),
        (f"{OWN}.index > 'a'", None),
        (f"{MEMORY} > quantity('1Gi')", None),
        # These are beyond ktop.
        ("[1, 2].exists(x, x == 1)", None),
        (f"{OWN}.index + 1 == 1", None),
        (f"{OWN}.index < 0.5", None),
        ("'gpu.example.com' in device.attributes", None),
        (f"{OWN}.productName.matches('[[:alpha:]]')", None),
        (f"{OWN}.productName.matches('(.*)*x')", None),
        (f"{OWN}.productName.matches('{'.*' * 12}x')", None),
        ("__import__('os')", None),
        ("(" * 200 + "true" + ")" * 200, None),
        ("device.driver ==", None),
        ("", None),
    ],
)
def test_a_selector_on_one_device(device, expression, matches):
    assert Selector(expression).matches(device) is matches


def test_devices_that_differ_only_in_what_a_selector_ignores_cost_it_nothing():
    many = devices(*({"attributes": {"uuid": {"string": f"u{n}"}, "type": {"string": "gpu"}}} for n in range(100)))
    costly = ".matches('.*.*.*.*')"
    by_type, by_uuid = Selector(f"{OWN}.type{costly}"), Selector(f"{OWN}.uuid{costly}")
    assert {by_type.matches(device) for device in many} == {True}
    assert {by_uuid.matches(device) for device in many} == {True, None}
