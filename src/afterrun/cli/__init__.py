"""The command line. Commands import what they need when called, so that each starts quickly."""

import gc
import os
import sys


def main() -> None:
    # We do no linear algebra, and starting NumPy's threads would double the time of its import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(500_000)  # a command is mostly imports, which leave little to collect
    try:
        from afterrun.cli.app import run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        print("Interrupted. The store holds no part of an unfinished run.", file=sys.stderr)
        status = 130
    gc.freeze()  # nor is there any point in collecting on the way out
    sys.exit(status)
