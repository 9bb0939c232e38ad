"""Directories, and what real `kubectl cluster-info dump` wrote. One container's log imitates a list and a marker."""

import gzip
import json
import tarfile

import pytest

from ktop.kube.errors import KtopError
from ktop.sources import dump_text
from ktop.sources.documents import InputFile, TypedList, documents, input_files
from tests.conftest import DATA, ktop

CAPTURED = DATA / "cluster-info"
STDOUT = {form: gzip.decompress((CAPTURED / f"stdout.{form}.gz").read_bytes()) for form in ("json", "yaml")}


def objects(*paths):
    found = [document for file in input_files([str(path) for path in paths]) for document in documents(file)]
    return sorted(json.dumps([each.kind, json.loads(bytes(each.raw))], sort_keys=True) for each in found)


@pytest.fixture
def directory(tmp_path):
    with tarfile.open(CAPTURED / "directory.tar.gz") as archive:
        archive.extractall(tmp_path / "dump", filter="data")
    return tmp_path / "dump"


@pytest.mark.parametrize("form", STDOUT)
def test_standard_output_shows_the_jobs_and_nothing_from_a_log(form):
    assert b"from-a-log" in STDOUT[form]
    report = ktop("status", "-f", CAPTURED / f"stdout.{form}.gz", "-o", "json").json
    assert sorted(job["name"] for job in report["jobs"]) == ["holder", "waiter", "web"]


@pytest.mark.parametrize("form", STDOUT)
@pytest.mark.parametrize("chunk", [1, 100, 1 << 20])
def test_standard_output_holds_what_the_directory_holds(directory, monkeypatch, form, chunk):
    expected = objects(directory)
    assert sum(each.startswith('["Pod"') for each in expected) == 3
    monkeypatch.setattr(dump_text, "_CHUNK", chunk)
    assert objects(CAPTURED / f"stdout.{form}.gz") == expected


@pytest.mark.parametrize(("form", "following"), [("json", b'{"kind": "Pod"}\n'), ("yaml", b"---\nkind: Pod\n")])
def test_what_follows_a_log_is_read(tmp_path, form, following):
    (tmp_path / "dump").write_bytes(STDOUT[form] + following)
    assert '["Pod", {"kind": "Pod"}]' in objects(tmp_path / "dump")


@pytest.mark.parametrize("form", STDOUT)
def test_an_error_after_a_log_has_its_own_line(tmp_path, form):
    (tmp_path / "dump").write_bytes(STDOUT[form] + b"]\n")
    with pytest.raises(KtopError, match=f"line {len(STDOUT[form].splitlines()) + 1}: invalid"):
        objects(tmp_path / "dump")


def test_a_dump_that_ends_inside_a_log_is_not_taken_for_whole(tmp_path):
    (tmp_path / "dump").write_bytes(STDOUT["json"][:-100])
    with pytest.raises(KtopError, match="cut short, in the logs for container main of pod default/web-"):
        objects(tmp_path / "dump")


@pytest.mark.parametrize("form", STDOUT)
def test_typed_lists_are_reported_even_when_empty(form):
    lists = []
    list(documents(InputFile(str(CAPTURED / f"stdout.{form}.gz")), on_list=lists.append))
    assert [each for each in lists if each.kind == "Pod"] == [
        TypedList("v1", "Pod", frozenset()),
        TypedList("v1", "Pod", frozenset({"default"})),
    ]
    assert TypedList("apps/v1", "DaemonSet", frozenset()) in lists
    assert "Job" not in {each.kind for each in lists}


def test_a_directory_gives_its_json_and_yaml_in_order(tmp_path):
    wanted = ["a.yml", "b.JSON", "c.jsonl.gz", "sub/d.yaml.gz", "sub/deeper/e.json"]
    for name in [*wanted, ".hidden.json", ".git/f.json", "sub/pod/logs.txt", "notes.gz"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [file.name for file in input_files([str(tmp_path)])] == [str(tmp_path / name) for name in wanted]


def test_a_directory_with_nothing_to_read_is_an_error(tmp_path):
    (tmp_path / "logs.txt").touch()
    with pytest.raises(KtopError, match=r"has no \.json, \.jsonl, \.yaml or \.yml files"):
        input_files([str(tmp_path)])
