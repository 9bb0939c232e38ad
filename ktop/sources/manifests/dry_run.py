"""Has the API server validate and complete manifests, with its defaults and webhooks. It stores nothing."""

from collections.abc import Sequence

from ktop.kube.requests import Address
from ktop.sources.api import Api
from ktop.sources.connection import ApiError
from ktop.sources.manifests.reading import Manifest, validate

_WITHOUT_THE_SERVER = "Leave out --dry-run=server to have ktop check it alone."


async def dry_run(api: Api, manifests: Sequence[Manifest], strict: bool) -> list[tuple[Manifest, str]]:
    """Each manifest as the server would store it, or else unchanged and with the reason. Only jobs are sent."""
    results = []
    for manifest in manifests:
        if not manifest.kind or not manifest.is_job:
            results.append((manifest, ""))
            continue
        collection = Address(manifest.kind.group, manifest.kind.plural, manifest.namespace)
        if not await api.may("create", collection):
            raise manifest.error(
                f"you may not create {manifest.kind.plural} in namespace {manifest.namespace}", _WITHOUT_THE_SERVER
            )
        try:
            completed = await api.dry_run(collection, manifest.body, strict)
        except ApiError as error:
            if not _is_about_the_moment(error, manifests):
                raise _refusal(manifest, error) from None
            validate(manifest, allow_unknown_fields=not strict)
            results.append((manifest, f"The server did not complete it, so it is judged as written: {error}"))
        else:
            completed.pop("status", None)
            results.append((manifest._replace(body=completed), ""))
    return results


def _is_about_the_moment(error: ApiError, submitted_with: Sequence[Manifest]) -> bool:
    """These refusals say nothing against the manifest: a full quota, a taken name, or an object not yet created."""
    text = str(error)
    if error.status == 409 or "exceeded quota: " in text:
        return True
    created_with_it = [manifest.name for manifest in submitted_with if not manifest.is_job]
    return any(f'"{name}" not found' in text or f"name {name} was found" in text for name in created_with_it)


def _refusal(manifest: Manifest, error: ApiError) -> Exception:
    if 400 <= error.status < 500 and error.status not in (401, 429):
        return manifest.error(f"the server refuses it: {error}")
    return manifest.error(f"the dry run failed: {error}", f"Try again. {_WITHOUT_THE_SERVER}")
