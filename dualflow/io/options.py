"""The options for one reading: the config's keys, and what an earlier file has settled."""

from dualflow.config import DataConfig
from dualflow.config.reading import ReadingKeys
from dualflow.data.settled import Settled


class Options(ReadingKeys):
    """The reading keys, resolved.

    Attributes:
        later: the file is for a trained run. It is read on its own terms, and the keys, which were
            written for another file, settle only what it leaves open.
    """

    later: bool = False
    settled: Settled = Settled()

    @classmethod
    def resolve(cls, data: DataConfig, settled: Settled | None = None) -> "Options":
        """The options for training files or, given what those `settled`, for a later file."""
        keys = {key: getattr(data, key) for key in ReadingKeys.model_fields}
        if settled is None:
            return cls.model_construct(**keys)
        keys["time_format"] = settled.time_format or data.time_format
        keys["decimal"] = settled.decimal or data.decimal
        return cls.model_construct(**keys, later=True, settled=settled)
