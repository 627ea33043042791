import sys

from tree2xl.cli import main

sys.exit(main())
