"""`ktop what-if`: what would come of these changes? Nothing is written to the cluster."""

from argparse import Namespace

from ktop.cli import exit_status
from ktop.cli.changes import ChangeReader
from ktop.cli.common import picture_once, print_data, print_lines, scene_for, session_for
from ktop.cli.names import cluster_flags
from ktop.kube.errors import KtopError
from ktop.monitor.drafts import Draft
from ktop.monitor.session import Session
from ktop.monitor.what_if.changes import Submit
from ktop.monitor.what_if.outcome import finished, what_if
from ktop.report.what_if import what_if_json, what_if_lines
from ktop.sources.manifests.reading import read_manifests, record_of, validate


def _submission(args: Namespace, session: Session, path: str) -> Submit:
    decoder = session.monitor.setup.decoder
    drafts = []
    for manifest in read_manifests([path], decoder, args.namespace or session.monitor.origin.namespace or "default"):
        validate(manifest, allow_unknown_fields=False)
        if manifest.may_run_pods and not manifest.kind:
            raise manifest.error("ktop does not know this kind, so it cannot tell what it asks", "Leave it out.")
        if manifest.namespace:
            session.include(manifest.namespace)
        drafts.append(Draft(manifest.kind, record_of(manifest, decoder), manifest.is_job))
    if not any(draft.record for draft in drafts):
        raise KtopError(f"{path} has no job, nor anything else that ktop reads. Give --submit another file.")
    return Submit(file=path, drafts=tuple(drafts), namespace=args.namespace)


def run(args: Namespace) -> int:
    session = session_for(args)
    paths = dict.fromkeys(value for flag, value in args.changes if flag == "--submit")
    submissions = {path: _submission(args, session, path) for path in paths}
    picture = picture_once(session)
    reader = ChangeReader(session.monitor, picture, args.namespace, submissions)
    changes = [change for flag, value in args.changes for change in reader.read_all(flag, value)]
    result = finished(what_if(session.monitor, changes, picture.time))
    if args.output:
        print_data(args, what_if_json(picture, result, cluster_flags(args)))
    else:
        print_lines(args, what_if_lines(result, scene_for(args, picture).width, cluster_flags(args)))
    return exit_status.SUCCESS
