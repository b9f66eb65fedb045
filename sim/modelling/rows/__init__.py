"""The stages that operators along rows share, such as softmax and RMSNorm. See docs/row-operators.md.

`plan_rows` deals tiles to the vec sub-blocks. A tile's arithmetic is in float, either with operations on UB (`across`,
`RowFolder`) or in register functions (`registers_of`, `fold_registers`).
"""

from ._plan import LANES, Demand, RowPlan, RowSchedule, Tile, plan_rows
from ._reduction import RowReduction
from ._registers import fold_registers, loaded, registers_of
from ._ub import Ring, RowFolder, Strided, across, in_place, into, widened

__all__ = [
    "LANES",
    "Demand",
    "Ring",
    "RowFolder",
    "RowPlan",
    "RowReduction",
    "RowSchedule",
    "Strided",
    "Tile",
    "across",
    "fold_registers",
    "in_place",
    "into",
    "loaded",
    "plan_rows",
    "registers_of",
    "widened",
]
