import contextlib
from fractions import Fraction
from math import ceil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktop.kube.quantity import ONE, parse_quantity
from ktop.report import units

SCALES = {
    "": 1,
    "n": Fraction(1, 10**9),
    "u": Fraction(1, 10**6),
    "m": Fraction(1, 1000),
    "k": 1000,
    "G": 10**9,
    "Ki": 2**10,
    "Gi": 2**30,
}


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("1", 1),
        (4, 4),
        (0.5, Fraction(1, 2)),
        ("1.", 1),
        (".5", Fraction(1, 2)),
        ("+2", 2),
        ("-2", -2),
        (" 3 ", 3),
        ("1E", 10**18),
        ("1E3", 1000),
        ("1e-3", Fraction(1, 1000)),
        ("1Ei", 2**60),
        ("100Ei", 2**63 - 1),
        ("100E", 10**20),
        ("Ki", 0),
        (".", 0),
        ("107374182400m", Fraction(2**30, 10)),
        ("0.1n", Fraction(1, ONE)),
        ("1e-999999", Fraction(1, ONE)),
        (1e21, 10**21),
    ],
)
def test_accepted_forms(written, value):
    assert parse_quantity(written) == value * ONE


@pytest.mark.parametrize(
    "written", ["", "1K", "1ki", "1GB", "1e", "1e3m", "1 Gi", "1e1.5", "1e999999999", "٣", float("nan")]
)
def test_rejected_forms(written):
    with pytest.raises(ValueError, match="quantity"):
        parse_quantity(written)


@given(st.integers(0, 10**8), st.integers(0, 10**6), st.sampled_from(sorted(SCALES)))
def test_is_exact_and_rounds_up(whole, fraction, suffix):
    assert parse_quantity(f"{whole}.{fraction}{suffix}") == ceil(Fraction(f"{whole}.{fraction}") * SCALES[suffix] * ONE)


@given(st.text() | st.text("0123456789.eE+-KMGimnu ", max_size=30))
def test_any_text_gives_a_value_that_can_be_shown_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        assert units.number("memory", parse_quantity(text))


@pytest.mark.parametrize(
    ("key", "written", "said"),
    [
        ("memory", "4402341478400m", "4.1Gi memory"),
        ("limits.memory", "512Mi", "512Mi memory limit"),
        ("cpu", "250m", "250m CPU"),
        ("cpu", "17500m", "17.5 CPU"),
        ("requests.nvidia.com/gpu", "8", "8 GPU"),
        ("nvidia.com/mig-1g.5gb", "2", "2 mig-1g.5gb"),
        ("pods", "1", "1 pod"),
    ],
)
def test_amounts_read_as_people_say_them(key, written, said):
    assert units.amount(key, parse_quantity(written)) == said


def test_an_upper_bound_is_never_rounded_down():
    assert list(map(units.at_most, (0.2, 59.5, 61, 7300))) == ["1s", "1m", "2m", "3h"]


def test_ninety_minutes_are_not_two_hours():
    assert (units.age(5400), units.duration(5400), units.duration(3 * 3600)) == ("90m", "90 minutes", "3 hours")
