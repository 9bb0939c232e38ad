"""The bare download that ktop is compared with: the four big kinds, paged and in parallel, and nothing kept."""

import asyncio
import sys

import msgspec
from kubernetes_asyncio import client, config

PATHS = ("/api/v1/pods", "/api/v1/nodes", "/apis/batch/v1/jobs", "/apis/kueue.x-k8s.io/v1beta2/workloads")


class Page(msgspec.Struct):
    metadata: dict


async def read(api, path):
    token = None
    while token != "":
        reply = await api.call_api(
            path,
            "GET",
            query_params=[("limit", 2000), ("continue", token or "")],
            auth_settings=["BearerToken"],
            header_params={"Accept-Encoding": "identity"},
            _preload_content=False,
        )
        token = msgspec.json.decode(await reply.read(), type=Page).metadata.get("continue", "")


async def main():
    await config.load_kube_config(sys.argv[1])
    async with client.ApiClient() as api:
        await asyncio.gather(*(read(api, path) for path in PATHS))


if __name__ == "__main__":
    asyncio.run(main())
