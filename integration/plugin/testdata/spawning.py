"""Makes the prefork pool spawn its processes, as it does on macOS and Windows."""

import os

import billiard

billiard.set_start_method("spawn", force=True)
os.environ["FORKED_BY_MULTIPROCESSING"] = "1"
