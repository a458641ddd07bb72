"""What a plant's record holds besides plain readings, recognised once and applied to any table."""

from dualflow.data.conditioning.recognised import Conditioning, Limit, blanked, recognise
from dualflow.data.conditioning.upsets import Upsets

__all__ = ["Conditioning", "Limit", "Upsets", "blanked", "recognise"]
