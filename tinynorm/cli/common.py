"""What the commands share: a flag, and their own name."""

import argparse
import shutil
import sys
from pathlib import Path


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="default: cpu")


def own_command() -> str:
    """What to type to run this program again, also when its environment is not activated."""
    started = Path(sys.argv[0])
    if started.stem != "tinynorm":
        return "python -m tinynorm"
    if shutil.which("tinynorm") and Path(shutil.which("tinynorm") or "").parent == started.parent:
        return "tinynorm"
    return str(started.relative_to(Path.cwd()) if started.is_relative_to(Path.cwd()) else started)
