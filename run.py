"""Run tree2xl from a clone, on a machine that has only Python 3.11 or later.

    python run.py demo          any tree2xl command
    python run.py test          the tests; further arguments go to pytest

The first run makes .venv and installs into it. Nothing outside the clone is changed.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras: str) -> None:
    """Does nothing if these extras were installed from the same pyproject.toml."""
    stamp = ENVIRONMENT / f"installed-{extras}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {ENVIRONMENT}, which takes a minute or two...", file=sys.stderr)
    if not stamp.parent.exists() or not any(PYTHON.parent.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True)
    if subprocess.run(
        [PYTHON, "-m", "pip", "install", "--quiet", "-e", f"{ROOT}[{extras}]"], stdout=sys.stderr
    ).returncode:
        sys.exit("The installation failed; pip's reason is above.")
    stamp.write_text(wanted)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("tree2xl needs Python 3.11 or later.")
    if arguments[:1] == ["test"]:
        install("test")
        return subprocess.run(
            [PYTHON, "-m", "pytest", "-n", "auto", "--dist", "loadgroup", *arguments[1:]], cwd=ROOT
        ).returncode
    install("lightgbm,parquet")
    return subprocess.run([PYTHON, "-m", "tree2xl", *arguments]).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
