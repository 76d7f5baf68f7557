"""Where the squares of each relation are summed."""

from typing import NamedTuple

from physkern.coupled.statement import Relation
from physkern.support.rows import Rows

AVERAGED = " on average"


class Measure(NamedTuple):
    """A relation, and the rows over which its squares are summed; or against which its averages are taken."""

    name: str
    relation: Relation
    rows: Rows
    readings: int = 0  # their count

    @property
    def is_averaged(self) -> bool:
        return self.name.endswith(AVERAGED)
