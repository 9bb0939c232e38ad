"""The commands and their flags. It imports little, so that `--help` is instant."""

import argparse
import re
from collections.abc import Callable
from typing import NoReturn

from ktop import __version__
from ktop.cli import exit_status
from ktop.cli.listen_address import listen_address
from ktop.cli.time_arguments import duration, moment, timestamp

SORT_KEYS = ("position", "name", "age", "outlook", "user", "size", "priority")
GRANT_STEPS = ("quotas", "namespace", "line", "settings", "nodes", "devices", "workloads", "jobs", "gpu")
COMMANDS = (
    "status",
    "why",
    "wait",
    "fit",
    "what-if",
    "problems",
    "users",
    "activity",
    "export",
    "record",
    "history",
    "usage",
    "doctor",
    "completion",
)
_EXAMPLES = """examples:
  ktop                           the live screen; ? lists the keys
  ktop --demo                    try it with no cluster
  ktop -n vision --mine          only my jobs in one namespace
  ktop why job/train-7           why it waits, and whether it will start
  ktop fit job.yaml              would it start, before submitting it
  ktop what-if --stop ml/chat    who would start, or be evicted, after a change
  ktop wait job/train-7          block until it starts; fail at once if it never can
  ktop wait train-7 --for done   block until it ends; say why if it failed
  ktop wait family/lr-sweep      the same for every run of a sweep
  ktop problems                  what needs a person
  ktop users                     who holds, waits for and wastes what
  ktop status -o json            the whole picture, for scripts
  ktop record night.jsonl.gz     save the stream; replay it with ktop -f night.jsonl.gz
"""
_STATUSES = {
    "wait": "exit status: 0 started (with --for done, succeeded), 1 not found or unreadable, 3 never fits, 4 stuck, "
    "blocked or in trouble past --patience, 5 timed out, 6 deleted, or failed before starting, 7 ran and failed",
    "fit": "exit status: 0 starts now, 1 unreadable, 3 never fits, 4 stuck or blocked, 5 would wait, or unknown",
    "problems": "exit status: 0 no problems, 1 unreadable, 4 there are problems",
}
# The flag of each change that `what-if` can try, with the form of its value and its help.
CHANGES = {
    "--stop": ("NAME", "delete a job, or a family's jobs"),
    "--submit": ("FILE", "submit manifests"),
    "--priority": ("NAME=CLASS", "give a job another priority class"),
    "--move": ("NAME=QUEUE", "send a job to another queue"),
    "--pods": ("NAME=COUNT", "run a job with that many pods at once"),
    "--quota": ("QUEUE[/FLAVOR]:RESOURCE=AMOUNT", "set a quota; a ResourceQuota's QUEUE is NAMESPACE/NAME"),
    "--drain": ("NODE", "cordon a node and evict its pods"),
    "--uncordon": ("NODE", "bring a cordoned node back"),
    "--add-nodes": ("NODE=COUNT", "add nodes like that one"),
    "--resume": ("QUEUE", "resume or open a queue, or resume a suspended job"),
    "--patch": ("KIND/NAME=JSON", "as kubectl patch; a job counts as resubmitted"),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        escaped = message.encode("unicode_escape").decode()
        self.exit(exit_status.WRONG_USAGE, f"{self.prog}: {escaped}. See `{self.prog} --help`.\n")


def _add_period(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", type=moment, metavar="TIME", help="the start of the period: 7d, 12h or RFC 3339")
    parser.add_argument("--until", type=moment, metavar="TIME", help="its end")


def _change(flag: str) -> Callable[[str], tuple[str, str]]:
    """All changes go into one list, since their order matters."""
    form = CHANGES[flag][0]
    pattern = re.sub("[A-Z]+", ".+", form.replace("[/FLAVOR]", ""))

    def with_its_flag(value: str) -> tuple[str, str]:
        if not re.fullmatch(pattern, value, re.DOTALL):
            raise argparse.ArgumentTypeError(f"{value[:60]!r} is not of the form {form}")
        return flag, value

    return with_its_flag


def _completes_paths(action: argparse.Action) -> None:
    """Tells shtab that the argument is a file."""
    vars(action)["complete"] = {"bash": "_shtab_compgen_files", "zsh": "_files", "tcsh": "f"}


def shared_flags() -> Parser:
    """Accepted before or after the command, as kubectl's are."""
    parser = Parser(prog="ktop", add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    add = parser.add_argument_group("where to read").add_argument
    _completes_paths(
        add(
            "-f",
            "--filename",
            dest="files",
            action="append",
            metavar="FILE",
            help="dumps or recordings, or a directory of them; - is standard input; repeatable",
        )
    )
    add("--demo", action="store_true", help="the recording that comes with ktop")
    add("--at", type=timestamp, metavar="TIME", help="a moment in a recording (RFC 3339)")
    _completes_paths(add("--kubeconfig", metavar="FILE", help="instead of $KUBECONFIG or ~/.kube/config"))
    add("--context", metavar="NAME", help="instead of the current context")
    add("--as", dest="as_user", metavar="USER", help="impersonate a user")
    add("--as-group", dest="as_groups", action="append", metavar="GROUP", help="impersonate a group; repeatable")
    add(
        "--gpu-metrics",
        metavar="SOURCE",
        help="where to read GPU use: auto, off, NAMESPACE/SERVICE:PORT or a Prometheus URL",
    )
    add("--gpu-metrics-token", action="store_true", help="send the cluster's token to that URL, as OpenShift needs")
    add("--no-history", action="store_true", help="neither keep nor read the history of this cluster")
    add = parser.add_argument_group("what to show").add_argument
    add("-n", "--namespace", metavar="NAME", help="one namespace (default: all that you may read)")
    add("-A", "--all-namespaces", action="store_true", help="all that you may read")
    add("-l", "--selector", metavar="LABELS", help="jobs with these labels, such as sweep=lr")
    add("--mine", action="store_true", help="only my jobs")
    add("--me", metavar="NAME", help="who I am (default: the login name, or the cluster's name for me)")
    add("--user-label", metavar="KEY", help="the label or annotation that names a job's user")
    add("--ascii", action="store_true", help="only ASCII (automatic outside UTF-8)")
    _completes_paths(add("--log", metavar="FILE", help="append a log, for bug reports"))
    return parser


def build_parser() -> argparse.ArgumentParser:
    shared, hidden = shared_flags(), argparse.SUPPRESS
    parser = Parser(
        prog="ktop",
        description="top for Kubernetes batch queues: how full they are, who waits, why, and when they start.",
        epilog=_EXAMPLES,
        parents=[shared],
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"ktop {__version__}")
    add = parser.add_argument_group("the live screen").add_argument
    add("--write", action="store_true", help="allow actions such as suspend and delete; each asks first")
    _completes_paths(add("--record", metavar="FILE", help="record while watching"))
    add("--force", action="store_true", default=hidden, help="overwrite an existing recording")
    add("--theme", metavar="NAME", default="", help="such as ktop-light, or ansi-dark for the terminal's own colours")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")

    def command(name: str, summary: str, *formats: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=summary, description=summary, epilog=_STATUSES.get(name), parents=[shared], allow_abbrev=False
        )
        if formats:
            sub.add_argument("-o", "--output", choices=formats, default=hidden, help="instead of text")
        return sub

    status = command("status", "the picture once", "wide", "json", "yaml")
    status.add_argument("--sort-by", choices=SORT_KEYS, default=hidden, help="the order of jobs in the text")
    status.add_argument("--no-headers", action="store_true", default=hidden, help="only the rows of the tables")
    command("why", "why a job or a family waits, or failed", "json", "yaml").add_argument("name", metavar="[KIND/]NAME")
    wait = command("wait", "block until jobs start, or end")
    wait.add_argument("names", nargs="*", metavar="[KIND/]NAME")
    wait.add_argument(
        "--for", dest="goal", choices=("start", "done"), default="start", help="what to wait for (default: start)"
    )
    wait.add_argument("--timeout", type=duration, metavar="DURATION", help="give up after this long (default: never)")
    wait.add_argument(
        "--patience",
        type=duration,
        default=600,
        metavar="DURATION",
        help="how long a job may be stuck, blocked or in trouble (default: 10m)",
    )
    fit = command("fit", "would these manifests start?", "json", "yaml")
    _completes_paths(fit.add_argument("manifests", nargs="+", metavar="FILE"))
    fit.add_argument(
        "--dry-run",
        choices=("client", "server"),
        default="client",
        help="server: have the cluster validate and complete each manifest; a write request that stores nothing",
    )
    fit.add_argument(
        "--validate",
        choices=("true", "false"),
        default="true",
        help="false: accept fields that ktop does not know, for a cluster that is newer than ktop",
    )
    what_if = command("what-if", "who would start, or be evicted, after these changes?", "json", "yaml")
    add = what_if.add_argument_group("changes, each of which may be repeated; nothing is written").add_argument
    for flag, (form, summary) in CHANGES.items():
        change = add(flag, dest="changes", action="append", type=_change(flag), metavar=form, help=summary)
        if form == "FILE":
            _completes_paths(change)
    command("problems", "what needs a person, by root cause", "json", "yaml")
    command("users", "who holds, waits for and wastes what", "json", "yaml")
    command("activity", "what happened to jobs, a line for each event", "json").add_argument(
        "--follow", action="store_true", help="print what happens from now on, until Ctrl-C"
    )
    command("export", "metrics for Prometheus").add_argument(
        "--listen",
        type=listen_address,
        metavar="ADDRESS",
        help="serve them until Ctrl-C: PORT or :PORT on loopback, or HOST:PORT (default: print them once)",
    )
    record = command("record", "save the stream, for later or for a colleague")
    _completes_paths(
        record.add_argument("recording", metavar="FILE", help="compressed if it ends in .gz; - is standard output")
    )
    record.add_argument(
        "--duration", type=duration, metavar="DURATION", help="stop after this long (default: at Ctrl-C)"
    )
    record.add_argument("--force", action="store_true", default=hidden, help="overwrite an existing file")
    _add_period(command("history", "jobs that have ended, deleted ones too", "json", "yaml"))
    usage = command("usage", "GPU-hours and waits, from the history or from recordings", "json", "csv")
    usage.add_argument("--by", choices=("queue", "namespace", "user", "flavor", "model"), default="queue")
    _add_period(usage)
    command("doctor", "what ktop can read here, and the rights that would give the rest").add_argument(
        "--grant",
        choices=(*GRANT_STEPS, "all"),
        metavar="STEP",
        default="",
        help=f"print only the YAML of one step, for kubectl apply -f -: {', '.join(GRANT_STEPS)} or all",
    )
    commands.add_parser("completion", help="print a shell completion script").add_argument(
        "shell", choices=("bash", "zsh", "tcsh")
    )
    return parser
