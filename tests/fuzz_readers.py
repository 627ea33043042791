"""Fuzz the readers of models and records. Anything but our own InputError is a finding.

    pip install atheris
    python tests/fuzz_readers.py -max_total_time=300 SCRATCH_FOLDER fixtures/corpus/*

Keep each finding, cut down, as a test.
"""

import contextlib
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

# Reading is under test here; the suite's own mutation test goes on to the libraries.
sys.modules["xgboost"] = sys.modules["lightgbm"] = None

with atheris.instrument_imports(include=["tree2xl"]):
    from tree2xl import InputError, explainer

FILE = Path(tempfile.mkdtemp()) / "fuzzed"
DUMP = ["0:[ratio<0.5] yes=1,no=2,missing=1\n1:leaf=0\n2:[colour:{1}] yes=4,no=3,missing=3\n3:leaf=1\n4:leaf=2\n"]


def read(content):
    FILE.write_bytes(content)
    with contextlib.suppress(InputError):
        explainer(FILE).leaf_rules()
    with contextlib.suppress(InputError):
        explainer(DUMP, FILE, categories={"colour": ["red", "green", "blue"]})
    with contextlib.suppress(InputError):
        explainer(["0:[f1<0.5] yes=1,no=2,missing=1\n1:leaf=0\n2:leaf=1\n"], FILE)


warnings.simplefilter("ignore")
atheris.Setup(sys.argv, read)
atheris.Fuzz()
