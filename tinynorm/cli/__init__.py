"""The `tinynorm` command. Each of its subcommands is one file here, with `declare` and `run`."""

import argparse
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

from tinynorm import __version__, blas
from tinynorm.backend import DeviceError
from tinynorm.cli import check, diagnose, lessons, progress, train


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status: 2 for a user's mistake."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # not every terminal can show every character
            stream.reconfigure(errors="backslashreplace")
    parser = Parser(prog="tinynorm", description="Learn how gradients flow through normalization.")
    parser.add_argument("--version", action="version", version=f"tinynorm {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in (diagnose, train, check, lessons, progress):
        name, summary = command.__name__.rpartition(".")[2], command.__doc__
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=command.run, prog=subparser.prog)
        command.declare(subparser)
    words = list(sys.argv[1:] if argv is None else argv)
    end = words.index("--") if words[:1] == ["lessons"] and "--" in words else len(words)
    args = parser.parse_args(words[:end], argparse.Namespace(passed_on=words[end + 1 :]))
    if "run" not in args:
        parser.print_help()
        return 0
    try:
        with blas.one_thread:
            return args.run(args)
    except (ValueError, OSError, DeviceError, ModuleNotFoundError) as error:
        print(f"{args.prog}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
