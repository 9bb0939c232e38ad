"""A list is read in parts, from pages or from the server's cache, and is the same whichever way it comes."""

import contextlib
import json
import subprocess
import sys

import pytest
from aiohttp import web

from ktop.kube.owners import JOBS
from ktop.sources import list_reader, lister
from ktop.sources.connection import ApiError, Connection
from ktop.sources.decode import NotAListError
from ktop.sources.list_reader import ListReader
from ktop.sources.stream import key_of
from tests.lab import manifests as m
from tests.lab.scripted import ScriptedServer, connection_to, refusal
from tests.lab.world import SETUP

NAMES = [f"job-{number}" for number in range(40)]


def job(name, **spec):
    return {"metadata": {"namespace": "ml", "name": name}, "spec": spec}


def body_of(items, sort_keys=False, **metadata):
    answer = {"kind": "JobList", "metadata": {"resourceVersion": "7", **metadata}, "items": items}
    return json.dumps(answer, separators=(",", ":"), sort_keys=sort_keys).encode()


def parts_of(body, chunk_size=97):
    reader = ListReader(SETUP.decoder, JOBS)
    chunks = [body[start : start + chunk_size] for start in range(0, len(body), chunk_size)]
    return [*(part for chunk in chunks for part in reader.read(chunk)), reader.rest()]


def names_in(parts):
    return [key_of(SETUP.decoder.change(JOBS, item))[1] for part in parts for item in part.items]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(list_reader, "PART_BYTES", 300)


@pytest.mark.parametrize("chunk_size", [1, 97, 100_000])
@pytest.mark.parametrize(
    "body",
    [body_of([job(name) for name in NAMES]), body_of([m.job("ml", name) for name in NAMES], sort_keys=True)],
    ids=["built in", "custom resource"],
)
def test_a_list_is_cut_between_its_items(body, chunk_size):
    parts = parts_of(body, chunk_size)
    assert names_in(parts) == NAMES
    assert len(parts) > 5 and parts[-1].metadata.resource_version == "7"


@pytest.mark.parametrize(
    "spec",
    [{"claims": [job("inner")] * 20}, {"note": '},{"metadata":{"name":"quoted"}' * 20}, {"parallelism": "many"}],
    ids=["objects within", "text like an object", "malformed"],
)
def test_what_an_item_holds_is_never_taken_for_an_item(spec):
    assert names_in(parts_of(body_of([job(name, **spec) for name in NAMES]))) == NAMES


def test_an_indented_list_is_read_whole():
    assert names_in(parts_of(json.dumps({"items": [job(name) for name in NAMES]}, indent=2).encode())) == NAMES


@pytest.mark.parametrize("lost", [1, 2, 30, 1000])
def test_a_list_that_is_cut_short_is_an_error(lost):
    with pytest.raises(NotAListError):
        parts_of(body_of([job(name) for name in NAMES])[:-lost])


@contextlib.asynccontextmanager
async def job_lister(certificate, folder, monkeypatch, from_cache, is_nearby=True):
    async def answer(request):
        if "limit" not in request.query:
            return from_cache
        first = int(request.query.get("continue", 0))
        end = first + int(request.query["limit"])
        more = {"continue": str(end), "remainingItemCount": len(NAMES) - end} if end < len(NAMES) else {}
        return web.Response(body=body_of([job(name) for name in NAMES[first:end]], sort_keys=True, **more))

    monkeypatch.setattr(lister, "PAGE_SIZE", 10)
    monkeypatch.setattr(lister, "COUNTS_FOR_THE_CACHE", range(1, 100))
    monkeypatch.setattr(Connection, "is_nearby", is_nearby)
    async with ScriptedServer(certificate, answer) as server:
        connection = connection_to(server.url, certificate, folder)
        jobs = lister.Lister(connection, SETUP.decoder, JOBS, "/jobs", sink=lambda changes: None)
        jobs.may_ask_the_cache = True
        yield jobs, server.requests
        await connection.reset()


async def test_a_job_deleted_after_the_first_page_is_not_listed(certificate, tmp_path, monkeypatch):
    newer = web.Response(body=body_of([job(name) for name in NAMES[1:]], resourceVersion="8"))
    async with job_lister(certificate, tmp_path, monkeypatch, newer) as (jobs, requests):
        listing = await jobs.list(wait_if_throttled=False)
    assert (listing.keys, listing.version) == ({("ml", name) for name in NAMES[1:]}, "8")
    assert [request.query for request in requests[1:]] == [{"resourceVersion": "0"}]


async def test_a_later_list_never_goes_back_to_the_cache(certificate, tmp_path, monkeypatch):
    async with job_lister(certificate, tmp_path, monkeypatch, web.Response(body=body_of([]))) as (jobs, _):
        assert not (await jobs.list(wait_if_throttled=False)).keys
        assert (await jobs.list(wait_if_throttled=False)).keys == {("ml", name) for name in NAMES}


async def test_pages_follow_a_failure_of_the_cache(certificate, tmp_path, monkeypatch):
    async with job_lister(certificate, tmp_path, monkeypatch, refusal(429, "busy")) as (jobs, requests):
        with pytest.raises(ApiError):
            await jobs.list(wait_if_throttled=True)
        assert len(requests) == 2
        assert (await jobs.list(wait_if_throttled=False)).keys == {("ml", name) for name in NAMES}


async def test_a_distant_server_is_read_in_pages(certificate, tmp_path, monkeypatch):
    async with job_lister(certificate, tmp_path, monkeypatch, None, is_nearby=False) as (jobs, requests):
        assert (await jobs.list(wait_if_throttled=False)).keys == {("ml", name) for name in NAMES}
    assert [request.query.get("continue") for request in requests] == [None, "10", "20", "30"]


def test_following_a_cluster_imports_no_models_and_spoils_no_later_import():
    script = """
import sys
from ktop.sources import kubernetes_client
kubernetes_client._import_client()
assert kubernetes_client.is_loaded() and not any("client.models" in name for name in sys.modules)
from kubernetes_asyncio import client
assert client.V1Pod and client.rest.RESTClientObject
"""
    subprocess.run([sys.executable, "-c", script], check=True)
