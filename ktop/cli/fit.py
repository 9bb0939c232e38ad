"""`ktop fit`: would these manifests start? Nothing is stored in the cluster."""

import asyncio
from argparse import Namespace
from collections.abc import Sequence

from ktop.cli import exit_status
from ktop.cli.common import print_data, print_lines, scene_for, session_for, setup_for, warned_about
from ktop.kube.errors import KtopError
from ktop.monitor.drafts import Draft, judge_drafts
from ktop.monitor.picture import Picture
from ktop.monitor.session import Session
from ktop.report.fit import Answer, Result, fit_json, fit_lines
from ktop.sources.manifests.reading import Manifest, read_manifests, record_of, validate

# The worst answer comes first, and decides.
_STATUSES: dict[Answer, int] = {
    "never": exit_status.NEVER_FITS,
    "blocked": exit_status.NEEDS_A_PERSON,
    "stuck": exit_status.NEEDS_A_PERSON,
    "unknown": exit_status.NOT_YET,
    "unsized": exit_status.NOT_YET,
    "waits": exit_status.NOT_YET,
    "now": exit_status.SUCCESS,
}


async def _read_cluster(
    args: Namespace, session: Session, manifests: Sequence[Manifest]
) -> tuple[Picture, list[tuple[Manifest, str]]]:
    """Also returns the manifests as the server would get them, each with a remark if it was asked and did not say."""
    await session.connect(may_prompt=True)
    checked = [(manifest, "") for manifest in manifests]
    if args.dry_run == "server":
        # Imported here, because it brings in the HTTP client.
        from ktop.sources.manifests.dry_run import dry_run

        try:
            checked = await dry_run(session.api, manifests, strict=args.validate == "true")
        finally:
            await session.api.close()
    return await session.once(), checked


def run(args: Namespace) -> int:
    session, decoder = session_for(args), setup_for(args).decoder
    default_namespace = args.namespace or session.monitor.origin.namespace or "default"
    manifests = list(read_manifests(args.manifests, decoder, default_namespace))
    if not manifests:
        raise KtopError(f"There are no objects in {', '.join(args.manifests)}. Give fit a job's manifest.")
    for manifest in manifests:
        if args.dry_run == "client":
            validate(manifest, allow_unknown_fields=args.validate == "false")
        if manifest.namespace:
            session.include(manifest.namespace)

    live_picture, checked = asyncio.run(_read_cluster(args, session, manifests))
    warned_about(live_picture)
    drafts = [Draft(manifest.kind, record_of(manifest, decoder), manifest.is_job) for manifest, _ in checked]
    picture, fits = judge_drafts(session.monitor, drafts, live_picture.time)
    results = [Result(manifest, fit, remark) for (manifest, remark), fit in zip(checked, fits, strict=True)]

    if args.output:
        print_data(args, fit_json(picture, results))
    else:
        print_lines(args, fit_lines(scene_for(args, picture), results))
    answers = {result.answer for result in results}
    return next((status for answer, status in _STATUSES.items() if answer in answers), exit_status.NOT_YET)
