"""What `monitor` and `root-cause` answer, with what it takes to draw it."""

from dataclasses import dataclass

import pandas as pd

THRESHOLD = 2.0  # of every score: above it a row alarms, and a node is a suspect


@dataclass(frozen=True)
class Timeline:
    """A scan of a file.

    Attributes:
        incidents: `start`, `end`, `node`, `score`, `others` and `fault`, in the file's order.
        scores: `time`, `score`, `alarm` and `node`, for each row of the file.
        evidence: by time, the score of each node that some incident names; the worst come first.
        source: the file's name.
    """

    incidents: pd.DataFrame
    scores: pd.DataFrame
    evidence: pd.DataFrame
    notes: list[str]
    source: str


@dataclass(frozen=True)
class Diagnosis:
    """The candidates for one incident.

    Attributes:
        ranking: `rank`, `node`, `score`, `onset` and `fault`. Only suspects have the last two.
        evidence: by time, the score of the first few nodes. Each one's peak is its `score`.
        source: the file's name.
    """

    ranking: pd.DataFrame
    evidence: pd.DataFrame
    notes: list[str]
    source: str
