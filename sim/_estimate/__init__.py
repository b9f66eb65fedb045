"""`mode="estimate"`: simulates a shortened program on all cores at once, and infers the passes left out.

slices, skim, work   count the work of any stretch of loop passes, from the scalars alone
steady               counts a steady run of passes from its two ends
plan, rule, script   choose the passes to simulate, and write them out for each unit
coverage             finds skipped passes that are unlike the measured ones
chunks, footprints   find what the skipped passes touch
misses               follows the whole run through L2, in the order that `progress` gives
load, pace           how busy the chip is during a stretch, and how long that makes it
fit, joins           infer the skipped time from the measured passes
driver               puts these together, or falls back to the exact run
"""

from .driver import estimate

__all__ = ["estimate"]
