"""From the record of an earlier format to that of the current one, one format at a time.

A migration works on plain records and imports none of the model's classes or constants. So it
keeps its meaning when those change.
"""

from dualflow.runs.migrations import format_1, format_2
from dualflow.runs.packing import Record

_STEPS = [format_1.to_format_2, format_2.to_format_3]


def upgrade(record: Record, version: int) -> Record:
    """Return the record of format `version` as one of the current format."""
    for step in _STEPS[version - 1 :]:
        record = step(record)
    return record
