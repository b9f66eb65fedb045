"""What each of the chip's values gains when it is made better, and the picture of that."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from .._files import StrPath
from .._record.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CHANGE = 0.2
LEAST_SHOWN = 0.005  # another order of the transfers moves a time by about as much


class Gain(NamedTuple):
    key: str  # as `what_if` takes it
    what: str
    value: float
    changed: float
    time_us: float = 0
    gain: float = 0  # as a share of the run's time

    @property
    def word(self) -> str:
        return f"{self.key}={self.changed:.12g}"


def notable(gains: Sequence[Gain]) -> tuple[list[Gain], str]:
    """Those worth a line, and a sentence on the rest."""
    shown = [gain for gain in gains if abs(gain.gain) >= LEAST_SHOWN] or [*gains[:1]]
    rest = len(gains) - len(shown)
    return shown, f"Each of the other values, {rest} in all, moves the time by under {LEAST_SHOWN:.1%}." * bool(rest)


def plot_gains(
    record: Record, gains: Sequence[Gain], change: float, path: StrPath | None, ax: "Axes | None"
) -> "Figure":
    from matplotlib.ticker import PercentFormatter

    from .figures import axes_for, finish, plain

    shown, rest = notable(gains)
    ax, shares = axes_for(ax, 9, 1.5 + 0.42 * len(shown)), [gain.gain for gain in shown]
    bars = ax.barh(range(len(shown)), shares, 0.65, color=["#2f7ed8" if share > 0 else "#d9480f" for share in shares])
    ax.bar_label(bars, [f"{share:.1%}" for share in shares], padding=3, size=9)
    ax.set_yticks(range(len(shown)), [f"{gain.what}\n{gain.word}" for gain in shown], size=8.5)
    top = max(0.02, *shares)
    ax.set(xlim=(min(shares) - 0.08 * top if min(shares) < 0 else 0, 1.1 * top), ylim=(len(shown) - 0.5, -0.5))
    ax.locator_params(axis="x", steps=[1, 2, 5, 10])
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0 if top > 0.06 else 1))
    ax.set_xlabel(f"time saved if the value is {change * 100:g}% better\n{rest}".strip())
    ax.set_title(plain(f"{record.kernel} on {record.device.label}: {record.time_us:,.1f} µs"), loc="left", size=11)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right"]].set_visible(False)
    return finish(ax, path)
