"""The process that executes one run for `tabflow up`.

It is started before it is needed, does its imports, and waits for a run spec on standard input.
"""

import os
import pickle
import signal
import sys
import threading
import warnings
from contextlib import suppress
from importlib import import_module

_WILL_BE_NEEDED = (
    "tabflow_assets.orchestration.definitions",
    "tabflow_assets.assets.table.materialization",
    "tabflow_assets.assets.datasource.queue",
)


def main() -> None:
    # A Ctrl-C reaches the whole process group, but `up` decides how its runs end.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    for module in _WILL_BE_NEEDED:
        import_module(module)
    try:
        spec = pickle.load(sys.stdin.buffer)
    except EOFError:
        return
    threading.Thread(target=_end_with_parent, daemon=True).start()
    spec.execute()


def _end_with_parent() -> None:
    with suppress(OSError):
        os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
