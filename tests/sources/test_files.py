import gzip
import json
import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ktop.sources import input_file
from ktop.sources.documents import InputFile, documents
from tests.conftest import ktop
from tests.lab import manifests as m
from tests.lab.terminal import KTOP
from tests.lab.world import World


def objects():
    world = World(m.node("big", {"cpu": 64}))
    world.quota("ci", {"cpu": 4}, {"cpu": 3})
    world.run(m.job("ci", "holder", {"cpu": 3}, labels={"user": "zoë"}))
    world.add(m.job("ci", "waiter", {"cpu": 2}))
    return list(world.objects.values())


ITEMS = objects()
LIST = {"apiVersion": "v1", "kind": "List", "items": ITEMS}
JSON, YAML = json.dumps(LIST, indent=2, ensure_ascii=False), yaml.safe_dump(LIST, allow_unicode=True)
UNKNOWN = m.obj("example.com/v1", "Gadget", "g", spec={"items": 3})


def typed(item):
    bare = {key: value for key, value in item.items() if key not in ("apiVersion", "kind")}
    return {"apiVersion": item["apiVersion"], "kind": f"{item['kind']}List", "items": [bare]}


def events():
    gone = m.job("ci", "gone")
    changes = [("ADDED", gone), *(("ADDED", item) for item in ITEMS), ("DELETED", gone)]
    return [{"type": type, "object": item} for type, item in changes]


FORMS = {
    "yaml": YAML.encode(),
    "gzip": gzip.compress(JSON.encode()),
    "crlf": YAML.replace("\n", "\r\n").encode(),
    "byte-order mark": JSON.encode("utf-8-sig"),
    "powershell json": JSON.replace("\n", "\r\n").encode("utf-16"),
    "powershell yaml": YAML.encode("utf-16"),
    "array": json.dumps(ITEMS).encode(),
    "typed lists": "".join(json.dumps(typed(item)) for item in ITEMS).encode(),
    "documents": ("---\n# nothing\n---\n" + yaml.safe_dump_all([*ITEMS, None, {}, UNKNOWN])).encode(),
    "concatenated json": f"{JSON}\n{JSON}\n".encode(),
    "concatenated yaml": "".join(yaml.safe_dump({**LIST, "items": [item]}) for item in ITEMS).encode(),
    "concatenated yaml, kind first": "".join(
        yaml.safe_dump({"kind": item["kind"], **item}, sort_keys=False) for item in ITEMS
    ).encode(),
    "a key written twice": f"kind: List\n{YAML}".encode(),
    "yaml array": yaml.safe_dump(ITEMS).encode(),
    "yaml in flow style": yaml.safe_dump(LIST, default_flow_style=True).encode(),
    "concatenated watch events in yaml": "".join(yaml.safe_dump(event) for event in events()).encode(),
    "watch events": "\n".join(json.dumps(event, indent=1) for event in events()).encode(),
    "watch events in yaml": yaml.safe_dump_all(events()).encode(),
    "whole numbers with a point": JSON.replace('"parallelism": 1', '"parallelism": 1.0').encode(),
    "nulls": json.dumps({**LIST, "items": [{"status": None, **item} for item in ITEMS]}).encode(),
}


def status_of(path, content):
    path.write_bytes(content)
    return ktop("status", "-f", path, "-o", "json")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_file(tmp_path, form):
    clean = status_of(tmp_path / "clean", JSON.encode()).json
    assert [(job["user"], job["cause"]) for job in clean["jobs"]] == [("zoë", None), (None, "quota")]
    assert status_of(tmp_path / "other", FORMS[form]).json == clean


def test_values_that_kubectl_writes_without_quotes(tmp_path):
    job = yaml.safe_dump(m.job("ci", "odd", {"cpu": "CPU"}, labels={"user": "USER", "operator": "OPERATOR"}))
    text = job.replace("USER", "2024-13-45").replace("OPERATOR", "=").replace("CPU", "5e-1")
    clean = json.dumps(m.job("ci", "odd", {"cpu": "500m"}, labels={"user": "2024-13-45", "operator": "="}))
    report = status_of(tmp_path / "yaml", text.encode()).json
    assert report["jobs"][0]["user"] == "2024-13-45"
    assert report == status_of(tmp_path / "json", clean.encode()).json


def test_a_kind_named_like_a_list_is_an_object(tmp_path):
    (tmp_path / "f").write_text(json.dumps(m.obj("example.com/v1", "AccessList", "a")))
    assert [document.kind for document in documents(InputFile(str(tmp_path / "f")))] == ["AccessList"]


def test_standard_input_and_plain_ktop_when_piped():
    done = subprocess.run([*KTOP, "-f", "-"], input=FORMS["gzip"], capture_output=True, check=True)
    assert b"1 CPU short" in done.stdout


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "is empty"),
        (b'{"kind": "List",\n "items": [,]}', "line 2: invalid JSON"),
        (JSON[:200].encode(), "truncated"),
        (b"kind: Job\n  name: [", "line 2: invalid YAML"),
        (b"apiVersion: v1\nkind: List\nitems: []\napiVersion: v1\nkind: a: b", "line 5: invalid YAML"),
        ("kind: Job\n# ééééééééééé\nname: \x1b\n\n".encode(), "line 3: invalid YAML"),
        (b"NAME  READY\nx  1/1\n", "document 1: not a Kubernetes object"),
        ("apiVersion:\xa0v1\nkind:\xa0Pod\n".encode(), "an ordinary space after each colon"),
        (YAML.replace("items:", "item:").encode(), "a List with no `items`"),
        (YAML[: len(YAML) // 2].rpartition("\n")[0].encode(), "it has no kind"),
        ((YAML + YAML[: len(YAML) // 2].rpartition("\n")[0]).encode(), "document 2: not a Kubernetes object"),
        (b"kind: J\xf6b", "Save it again as UTF-8"),
        (FORMS["gzip"][:100], "damaged gzip"),
        (LAUGHS.encode(), "aliased nodes"),
        (b"a: &a [*a]", "aliased nodes"),
        (b"a: " + b"[" * 300 + b"]" * 300, "200 levels"),
        (b'{"a":' * 100_000, "200 levels"),
    ],
    ids=range(17),
)
def test_anything_else_gets_the_file_the_place_and_the_cause(tmp_path, content, said):
    result = status_of(tmp_path / "bad", content)
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert str(tmp_path / "bad") in result.err and said in result.err


def test_the_size_limit_is_on_what_it_unpacks_to(tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "MAX_BYTES", 10_000)
    assert "larger than the limit" in status_of(tmp_path / "bomb", gzip.compress(b" " * 20_000 + JSON.encode())).err


def test_a_missing_file(tmp_path):
    assert ktop("-f", tmp_path / "nope") == (
        1,
        "",
        f"ktop: Cannot read {tmp_path}/nope: No such file or directory. Check the path.\n",
    )


def test_one_malformed_object_is_skipped_and_counted(tmp_path):
    result = status_of(tmp_path / "f", json.dumps([*ITEMS, m.job("ci", "odd", {"cpu": "1GB"})]).encode())
    assert (len(result.json["jobs"]), result.json["malformed"]) == (2, 1)
    assert "ci/odd" in result.err and "1GB" in result.err


def test_a_kind_that_something_refers_to_is_unknown_not_empty(tmp_path):
    report = status_of(tmp_path / "f", json.dumps([item for item in ITEMS if item["kind"] != "Node"]).encode()).json
    assert report["unreadable"] == [{"resource": "nodes", "reason": "not in the file"}]
    assert (report["jobs"][1]["verdict"], report["jobs"][1]["unchecked"]) == ("starts", ["nodes"])


@given(
    st.sampled_from(sorted(FORMS)),
    st.integers(0, 6000),
    st.integers(0, 20),
    st.binary(max_size=6) | st.sampled_from([b"null", b"[]", b"-9", b"&a ", b"!!int ", b"1e99"]),
)
def test_a_damaged_file_gives_a_report_or_one_clear_line(tmp_path_factory, form, at, cut, inserted):
    content = FORMS[form]
    at %= len(content)
    result = status_of(tmp_path_factory.getbasetemp() / "damaged", content[:at] + inserted + content[at + cut :])
    assert result.status == 0 or (result.status, result.err.count("\n")) == (1, 1), result.err
