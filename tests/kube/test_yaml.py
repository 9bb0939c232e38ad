"""YAML means what it means to kubectl. Each table is checked against ktop, and against kubectl where there is one."""

import itertools
import json
import random
import shutil
import socket
import subprocess
import textwrap

import pytest
import yaml

from ktop.kube.yaml_text import load_yaml, yaml_as_json, yaml_fault

STRINGS = [
    *("=", "<<", "2024-13-45", "2024-01-02", "2024-01-02T03:04:05Z", "2024-01-02 03:04:05", "1:30", "190:20:30.15"),
    *("1.2.3", "0x1g", "0xFFFFFFFFFFFFFFFFFF", "1e999", "500m", "1Gi", "1E", "yEs", "nULL", "inf", "NaN", "._5", "٣"),
]
MEANINGS = {
    **{text: text for text in STRINGS},
    "[y, Yes, ON, true, n, No, off, FALSE]": [True] * 4 + [False] * 4,
    "[~, null, NULL, {a: }]": [None, None, None, {"a": None}],
    "['yes', \"010\", '']": ["yes", "010", ""],
    "|\n  12\n": "12\n",
    ">-\n  no\n": "no",
    "[0644, 0o17, 0x1F, 0b101, -010, +5, 1_000, 0, 00]": [420, 15, 31, 5, -8, 5, 1000, 0, 0],
    "[1e3, 1E+3, 12e03, 1.0, 1., 09, 0.5, .5, -.5, 1e-3]": [1000, 1000, 12000, 1, 1, 9, 0.5, 0.5, -0.5, 0.001],
    "99999999999999999999999": 1e23,
    "{on: a, N: b, 010: c, 1.50: d, 1e3: e, 2024-01-02: f, =: g}": {
        "true": "a",
        "false": "b",
        "8": "c",
        "1.5": "d",
        "1000": "e",
        "2024-01-02": "f",
        "=": "g",
    },
    "{1e7: a, 3.14159265358979: b, .inf: c, 1: d}": {"1e+07": "a", "3.1415927": "b", ".inf": "c", "1": "d"},
    "{a: 1, a: 2}": {"a": 2},
    "[&a {b: on}, *a, &a 2, *a]": [{"b": True}, {"b": True}, 2, 2],
    "[&k a, {*k : 1}]": ["a", {"a": 1}],
    "{<<: {a: 1, b: 1}, a: 2}": {"a": 2, "b": 1},
    "{a: 2, <<: {a: 1}}": {"a": 1},
    "[&a {k: 1}, &b {k: 2, m: 2}, {<<: [*a, *b]}]": [{"k": 1}, {"k": 2, "m": 2}, {"k": 1, "m": 2}],
    "{'<<': {a: 1}}": {"<<": {"a": 1}},
    "[!!str 1, !!int '3', !!float 2, !!bool 'on', !!null '', !!binary aGk=]": ["1", 3, 2, True, None, "hi"],
    "[!mine 1, ! 1, !!set {a: }, !!python/name:os.getcwd '']": ["1", "1", {"a": None}, ""],
    "!!timestamp 2024-01-02T03:04:05Z": "2024-01-02T03:04:05Z",
    r'"\e \u00e9 \U0001F600"': "\x1b é 😀",
}
REFUSED = [
    *(".inf", ".nan", "{~: a}", "{[a]: b}", "{<<: 1}", "{<<: [[]]}", "*nowhere", "&a [*a]"),
    *("!!int a", "!!bool 1", "!!binary '*'", "a: b: c", '"\\q"'),
]


def manifest(value):
    return f"apiVersion: example.com/v1\nkind: Sample\nmetadata: {{name: a}}\nvalue:\n{textwrap.indent(value, '  ')}\n"


def exactly(value):
    """In Python, True == 1 == 1.0."""
    return json.dumps(value, sort_keys=True)


def read_by_ktop(value):
    (loaded,) = load_yaml(manifest(value))
    (streamed,) = yaml_as_json(manifest(value).encode())
    assert exactly(json.loads(bytes(streamed))) == exactly(loaded)
    return loaded["value"]


@pytest.fixture
def kubectl(tmp_path):
    """Reads a value with real kubectl and prints it again. `--local` needs no server, and is given a closed port."""
    if not shutil.which("kubectl"):
        pytest.skip("kubectl is not on PATH (.ci/run installs it)")
    (tmp_path / "kubeconfig").touch()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        connection = [f"--kubeconfig={tmp_path}/kubeconfig", f"--server=http://127.0.0.1:{closed.getsockname()[1]}"]

        def run(value, output="json"):
            command = ["kubectl", *connection, "label", "--local", "-f", "-", "x=y", "-o", output]
            return subprocess.run(command, input=manifest(value), capture_output=True, encoding="utf-8")

        yield run


@pytest.mark.parametrize("text", MEANINGS)
def test_what_a_value_means(text):
    assert exactly(read_by_ktop(text)) == exactly(MEANINGS[text])


@pytest.mark.parametrize("text", REFUSED)
def test_a_refused_value_is_given_its_line(text):
    with pytest.raises(yaml.YAMLError) as refusal:
        load_yaml(manifest(text))
    assert yaml_fault(refusal.value).startswith(", line 5: invalid YAML: ")


def test_an_anchor_ends_with_its_document():
    with pytest.raises(yaml.YAMLError, match="undefined alias"):
        load_yaml("a: &a 1\n---\nb: *a\n")


def test_items_of_a_list_may_share_anchors():
    text = b"kind: List\nitems:\n- &first {a: &one 1}\n- {<<: *first, b: *one}\n"
    (document,) = yaml_as_json(text)
    assert json.loads(bytes(document))["items"] == [{"a": 1}, {"a": 1, "b": 1}]


def test_aliases_cannot_nest_past_the_limit():
    with pytest.raises(yaml.YAMLError, match="200 levels"):
        load_yaml(f"a: &a {'[' * 150}{']' * 150}\nb: {'[' * 150}*a{']' * 150}")


def test_kubectl_agrees_on_the_meanings(kubectl):
    done = kubectl("".join(f"-\n{textwrap.indent(text, '  ')}\n" for text in MEANINGS))
    assert done.returncode == 0, done.stderr
    for text, value in zip(MEANINGS, json.loads(done.stdout)["value"], strict=True):
        assert exactly(value) == exactly(MEANINGS[text]), text


def test_kubectl_refuses_the_same(kubectl):
    for text in REFUSED:
        assert "error parsing" in kubectl(text).stderr, text


def lookalikes():
    """Strings that are numbers, or nearly."""
    pieces = [*"0189_.+-eEbxoOf:", "0x", "0b", "0o", "17", "9223372036854775807", "18446744073709551615"]
    chance = random.Random(0)
    short = ("".join(letters) for length in (1, 2, 3) for letters in itertools.product(pieces, repeat=length))
    long = ("".join(chance.choices(pieces, k=chance.randint(4, 7))) for _ in range(4000))
    return [text for text in (*short, *long) if text != "-" and not text.endswith(":")]


def test_kubectl_agrees_on_what_is_a_number(kubectl):
    texts = lookalikes()
    listed = "".join(f"- {text}\n" for text in texts)
    theirs = json.loads(kubectl(listed).stdout)["value"]
    differences = []
    for text, our, their in zip(texts, read_by_ktop(listed), theirs, strict=True):
        # Past 64 bits, each side writes the same float in its own way.
        if isinstance(their, int | float) and abs(their) >= 2**63 and not isinstance(our, str):
            our, their = float(our), float(their)
        if exactly(our) != exactly(their):
            differences.append((text, our, their))
    assert differences == []


def test_every_string_that_kubectl_writes_is_read_back(kubectl):
    strings = [*STRINGS, *lookalikes(), "y", "off", "~", "", " a", "a\n\n", "a: b", "# c", "word " * 40]
    (written,) = load_yaml(kubectl(json.dumps(strings, ensure_ascii=False), "yaml").stdout)
    assert written["value"] == strings
