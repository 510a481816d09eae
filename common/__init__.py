"""What the studies share: commands, the store, launching, training, statistics, reports."""

import time

IMPORTED_AT = time.time()  # a file of ours that changes later is no longer what this process runs
