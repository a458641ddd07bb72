"""How much memory each kind of work may take. A cell is one number, usually of four bytes.

The defaults suit a laptop. Code that needs several arrays at once takes a share of its budget.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace


@dataclass
class Budgets:
    """The budgets in force.

    Attributes:
        chunk_cells: worked on at a time. It changes the speed and never the result. At 4 MB, a
            chunk stays in the processor's cache.
        sample_cells: the readings that a fit is made on, if it does not need every row.
        kept_cells: results that are kept to save computing them again, such as features.
        simulation_cells: terms × steps × ensemble members that `what-if` computes.
        answer_cells: steps × nodes in one `what-if` answer.
        text_block_bytes: text that is parsed at a time.
        unpacked_bytes: the most that a compressed file may take if it must be read whole.
        page_bytes: an HTML page, which should pass as an email attachment of 10 MB.
    """

    chunk_cells: int = 2**20
    sample_cells: int = 2**21
    kept_cells: int = 2**26
    simulation_cells: int = 2**26
    answer_cells: int = 50_000_000
    text_block_bytes: int = 8 << 20
    unpacked_bytes: int = 512 << 20
    page_bytes: int = 9_700_000

    @contextmanager
    def changed(self, **budgets: int) -> Iterator[None]:
        """Use other `budgets` inside a `with` block, in all threads."""
        before = vars(self).copy()
        vars(self).update(vars(replace(self, **budgets)))
        try:
            yield
        finally:
            vars(self).update(before)


BUDGETS = Budgets()
