"""Reads a command line, and refuses flags that do not go together. It imports little, so that `--help` is instant."""

import argparse
from typing import Any

from ktop.cli.file_lists import with_a_flag_for_each_file
from ktop.cli.parser import COMMANDS, build_parser, shared_flags

_DEFAULTS: dict[str, Any] = {
    "files": [],
    "demo": False,
    "at": None,
    "kubeconfig": "",
    "context": "",
    "as_user": "",
    "as_groups": [],
    "gpu_metrics": "auto",
    "gpu_metrics_token": False,
    "no_history": False,
    "namespace": "",
    "all_namespaces": False,
    "selector": "",
    "mine": False,
    "me": "",
    "user_label": "",
    "ascii": False,
    "log": "",
    "force": False,
    "output": "",
    "sort_by": "position",
    "no_headers": False,
}


def _command_index(words: list[str]) -> int:
    """Where the command is, or the end if there is none. A flag's value, as in `-n status`, is no command."""
    for index, word in enumerate(words):
        if word in COMMANDS:
            _, others = shared_flags().parse_known_args(words[: index + 1])
            if others[-1:] == [word]:
                return index
    return len(words)


def _files_in(words: list[str]) -> list[str]:
    shared, _ = shared_flags().parse_known_args(words)
    return list(getattr(shared, "files", ()))


def _operands_that_are_files(parser: argparse.ArgumentParser, before: list[str], after: list[str]) -> list[str]:
    """After the command, a word that follows `-f FILE` may be one more file, or the command's own operand."""
    args, surplus = parser.parse_known_args(before + after)
    if args.command == "wait":
        # Any number of names is valid, so only what is named like a dump is taken for one.
        spare = len(args.names) + len(surplus)
        if not getattr(args, "selector", ""):
            spare -= 1
        return with_a_flag_for_each_file(after, most=spare, only_dumps=not surplus)
    if not surplus:
        return after
    if args.command == "fit":
        return with_a_flag_for_each_file(after, most=len(args.manifests) + len(surplus) - 1)
    return with_a_flag_for_each_file(after, most=len(surplus))


def _misuse(args: argparse.Namespace) -> str:
    """What is wrong with this combination of arguments, if anything is."""
    from_files = bool(args.files or args.demo)
    if args.demo and args.files:
        return "give --demo or -f, not both"
    if args.at is not None and not from_files:
        return "--at needs a recording: add -f FILE"
    if from_files and (args.record or args.write or args.command == "record"):
        return "recording and --write need a live cluster: leave out -f and --demo"
    if args.command and (args.write or args.record):
        return "--write and --record belong to the live screen, not to a command"
    if args.record == "-":
        return "the screen needs standard output: give --record a file, or use `ktop record -`"
    if from_files and args.command == "fit" and args.dry_run == "server":
        return "--dry-run=server needs a live cluster: leave out -f and --demo"
    if from_files and args.command == "doctor" and args.grant:
        return "--grant needs a live cluster: leave out -f and --demo"
    if args.command == "usage" and args.no_history and not from_files:
        return "usage reads the history or recordings: leave out --no-history, or add -f FILE"
    if args.command == "wait" and not (args.names or args.selector):
        return "wait needs a job's name, or -l"
    if args.command == "what-if" and not args.changes:
        return "what-if needs a change, such as --stop NAME"
    submitted = [value for flag, value in getattr(args, "changes", ()) if flag == "--submit"]
    if "-" in args.files and "-" in [*getattr(args, "manifests", ()), *submitted]:
        return "standard input can hold the cluster or the manifests, not both"
    if args.selector:
        from ktop.kube.selectors import parse_selector

        try:
            parse_selector(args.selector)
        except ValueError as error:
            return f"-l: {error}"
    return ""


def parse(argv: list[str]) -> argparse.Namespace:
    parser = build_parser()
    index = _command_index(argv)
    before = with_a_flag_for_each_file(argv[:index], most=index)
    after = _operands_that_are_files(parser, before, argv[index:])
    args = argparse.Namespace(**_DEFAULTS | vars(parser.parse_args(before + after)))
    # argparse would let the files after the command replace those before it.
    args.files = _files_in(before + after)
    if misuse := _misuse(args):
        parser.error(misuse)
    if args.all_namespaces:
        args.namespace = ""
    return args
