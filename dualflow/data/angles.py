"""Directions in degrees, for which 359 and 1 are neighbours."""

import numpy as np
import torch
from torch import Tensor

TURN = 360.0


def wrapped(degrees: np.ndarray) -> np.ndarray:
    """Return angles moved by whole turns to within half a turn of zero."""
    return degrees - TURN * np.round(degrees / TURN)


def centred_on(degrees: np.ndarray, centre: float) -> np.ndarray:
    """Return angles moved by whole turns to within half a turn of `centre`."""
    return degrees - TURN * np.round((degrees - centre) / TURN)


def circular_mean(degrees: np.ndarray) -> float:
    """Return the direction of the mean of unit vectors, between −180 and 180."""
    return float(np.angle(np.exp(1j * np.radians(degrees)).sum(), deg=True))


def dial_start(lowest: float) -> float:
    """Return where an angle's dial begins, given its lowest reading: at −180 or at 0."""
    return -TURN / 2 if lowest < 0 else 0.0


def on_dial(degrees: np.ndarray, start: float) -> np.ndarray:
    """Return angles as a dial that begins at `start` shows them. Those on it already stay."""
    is_off = (degrees < start) | (degrees > start + TURN)
    return np.where(is_off, (degrees - start) % TURN + start, degrees)


def band_on_dial(
    lower: np.ndarray, upper: np.ndarray, start: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a band's bounds on a dial. It runs clockwise: across north, `lower` is larger."""
    is_whole = upper - lower >= TURN
    return (
        np.where(is_whole, start, on_dial(lower, start)),
        np.where(is_whole, start + TURN, on_dial(upper, start)),
    )


def whole_turns(values: Tensor, turn: Tensor) -> Tensor:
    """Return what to subtract from standardised `values` to bring them within half a `turn` of 0.

    A `turn` of 0 marks a column that is no angle.
    """
    return torch.where(turn > 0, (values / turn).round() * turn, 0)
