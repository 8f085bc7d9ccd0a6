"""Runs one of Dagster's commands, and ends it with all that it started if `tabflow up` dies.

python -m tabflow_assets.orchestration.host.child COMMAND [ARGUMENT...]
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.metadata import distribution


def kill_group(leader: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(leader)], capture_output=True)
    else:
        with suppress(ProcessLookupError):
            os.killpg(leader, signal.SIGKILL)


def _end_with_parent(pipe: int) -> None:
    """The parent writes nothing, so the read ends only when the parent does."""
    with suppress(OSError):
        os.read(pipe, 1)
    kill_group(os.getpid())


def main() -> None:
    del sys.argv[0]
    threading.Thread(target=_end_with_parent, args=[os.dup(0)], daemon=True).start()
    # Or a user's code that asks for input would wait on that pipe.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    distribution("dagster").entry_points[sys.argv[0]].load()()


if __name__ == "__main__":
    main()
