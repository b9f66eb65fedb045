"""A measurement, split into what a prediction may see and what it is judged by."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from .._tools.finder import ModelRef
from .._tools.user_files import UserFile

FAMILIES = {"attention": "flash_attention", "elementwise": "add"}  # any other family is a model's name
KINDS = {"known": "known schedules", "library": "library operators"}  # their errors are reported apart
RATIOS = ("mac", "mte1", "mte2", "mte3", "fix", "vec")  # msprof's names for the pipes
Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Launch:
    """What was run. It is all that `predict` is given, so a row's name and results cannot steer it."""

    family: str
    device: str
    dtype: str
    shape: Pairs
    schedule: Pairs
    method: str
    cube_cores: int | None = None
    clock_mhz: float | None = None
    model: ModelRef | UserFile | None = None  # the user's own, in place of the family's
    implementation: str = ""  # whose library it is, in lower case; empty for a kernel whose schedule is known

    @property
    def is_vendor(self) -> bool:
        """Whether it takes the vendor's tiling rules and fitted costs."""
        named = dict(self.schedule).get("implementation", self.implementation)
        return bool(re.search(r"^vendor|\bprobably vendor$", named))

    @property
    def kind(self) -> str:
        """One of `KINDS`."""
        return "library" if self.is_vendor or self.implementation not in ("", "default") else "known"


@dataclass(frozen=True)
class Row:
    id: str
    line: int
    launch: Launch
    measured_us: float
    ratios: Mapping[str, float]
    source: str
    scored: bool  # counts toward the errors; other rows are references

    @property
    def series(self) -> tuple[object, ...]:
        """Rows of one series differ in their schedule only."""
        launch = self.launch
        chip = launch.device.lower(), launch.cube_cores, launch.clock_mhz
        return self.source.lower(), launch.family, *chip, launch.dtype, frozenset(launch.shape)
