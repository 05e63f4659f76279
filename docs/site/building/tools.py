"""Writing a file, running a program, and fetching a package with npm or pip."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from fnmatch import fnmatch
from pathlib import Path

SITE = Path(__file__).resolve().parents[1]
ROOT = SITE.parents[1]
PIP = sys.executable, "-m", "pip"


def put(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def run(*command: object, cwd: Path | str) -> None:
    done = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True)
    if done.returncode:
        said = (done.stdout + done.stderr).decode(errors="replace")[-3000:]
        sys.exit(f"{said}\nNo site was written, because this failed: {' '.join(done.args)}")


def npm(*arguments: object, cwd: Path | str) -> None:
    run(shutil.which("npm"), "--loglevel=error", *arguments, cwd=cwd)


def from_npm(package: str, wanted: list[str], folder: Path) -> None:
    """Those of its files whose names match."""
    with tempfile.TemporaryDirectory() as downloads:
        npm("pack", package, cwd=downloads)
        with tarfile.open(next(Path(downloads).iterdir())) as archive:
            for member in archive:
                inner = member.name.removeprefix("package/")
                if any(fnmatch(inner, pattern) for pattern in wanted):
                    put(folder / inner, archive.extractfile(member).read())


def wheels(arguments: list[str], folder: Path) -> list[Path]:
    folder.mkdir(parents=True)
    run(*PIP, "download", "--no-deps", "--only-binary=:all:", *arguments, cwd=folder)
    return sorted(folder.iterdir())
