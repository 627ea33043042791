import sys

from tree2xl.cli import as_process

sys.exit(as_process())
