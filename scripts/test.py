"""Installs all that the tests need and runs them.

python3 scripts/test.py [--quick | --thorough] [PYTEST ARGUMENTS]
"""

import os
import sys

from bootstrap import ROOT, install, run

if __name__ == "__main__":
    install(dev=True)
    # One worker more than there are cores, since tests of servers spend time waiting. Each starts
    # its own servers, so more than a few only compete for memory.
    spare = 0 if "--quick" in sys.argv else 1
    workers = [f"--numprocesses={min((os.cpu_count() or 1) + spare, 4)}"]
    workers += ["--dist=loadfile", "--no-loadscope-reorder"]
    sys.exit(run("pytest", *workers, *sys.argv[1:], cwd=ROOT))
