"""The options for one reading: the config's keys, and what an earlier file has inferred."""

from collections.abc import Iterable

from dualflow.config import DataConfig
from dualflow.config.reading import ReadingKeys
from dualflow.data.inferred import InferredOptions
from dualflow.data.names import fold


class Options(ReadingKeys):
    """The reading keys, resolved, with the keys of the task that bear on reading.

    Attributes:
        later: the file is for a trained run. It is read on its own terms, and the keys, which were
            written for another file, settle only what it leaves open.
    """

    known: tuple[str, ...] = ()
    angles: tuple[str, ...] | None = None
    as_read: tuple[str, ...] = ()
    later: bool = False
    inferred: InferredOptions = InferredOptions()

    @classmethod
    def resolve(cls, data: DataConfig, inferred: InferredOptions | None = None) -> "Options":
        """Return the options for training files or, given what they `inferred`, a later file."""
        names = (*ReadingKeys.model_fields, "known", "angles", "as_read")
        keys = {key: getattr(data, key) for key in names}
        if inferred is None:
            return cls.model_construct(**keys)
        keys["time_format"] = inferred.time_format or data.time_format
        keys["decimal"] = inferred.decimal or data.decimal
        keys["tag"] = data.tag or inferred.tags or None
        return cls.model_construct(**keys, later=True, inferred=inferred)

    def is_known(self, column: str) -> bool:
        return _among(column, self.known)

    def is_angle(self, column: str) -> bool:
        return _among(column, self.angles or ())

    def is_on_change(self, column: str) -> bool:
        return self.on_change == ("all",) or _among(column, self.on_change)

    def is_as_read(self, column: str) -> bool:
        return self.as_read == ("all",) or _among(column, self.as_read)


def _among(column: str, names: Iterable[str]) -> bool:
    return fold(column) in map(fold, names)
