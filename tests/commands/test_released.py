"""What release 1.0.0 wrote still opens, and what it printed is still there."""

import json
import shutil

import jsonschema
import pytest

from ktop.sources.preferences import load_preferences
from tests.conftest import DATA, ktop

RELEASE = DATA / "release-1.0.0"
ANSWERS = json.loads((RELEASE / "answers.json").read_text())


def fields_of(value, path=""):
    if isinstance(value, list):
        return {field for each in value for field in fields_of(each, f"{path}[]")}
    if isinstance(value, dict):
        return {field for key, each in value.items() for field in {f"{path}.{key}", *fields_of(each, f"{path}.{key}")}}
    return set()


@pytest.mark.parametrize("answer", ANSWERS, ids=lambda answer: answer["command"])
def test_a_command_keeps_its_exit_status_and_its_fields(answer, monkeypatch):
    monkeypatch.chdir(RELEASE)
    result = ktop(*answer["command"].split(), "-f", DATA / "recording-v1.jsonl.gz", "-o", "json")
    assert result.status == answer["status"]
    assert set(answer["fields"]) <= fields_of(result.json)


@pytest.mark.parametrize("source", [["--demo"], ["-f", DATA / "cases/kai-0.17/snapshot.json.gz"]], ids=["demo", "kai"])
def test_a_report_with_all_that_came_since_fits_its_schema(source):
    schema = json.loads((RELEASE / "report.schema.json").read_text())
    jsonschema.validate(ktop("status", *source, "-o", "json").json, schema)


def test_its_settings_open(tmp_path):
    shutil.copytree(RELEASE, tmp_path / "config/ktop")
    preferences = load_preferences()
    assert (preferences.theme, preferences.resources) == ("textual-light", ("cpu", "pods"))
