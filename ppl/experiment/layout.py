"""Which columns an experiment reads, and the metrics that it makes of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple


class Series(NamedTuple):
    """What one tally counts: a column or, for a ratio, a pair. Quantiles need a `fine` one."""

    column: str
    denominator: str | None = None
    fine: bool = False


class Metric(NamedTuple):
    """A column's mean or `quantile` over the units, or the ratio of two columns' totals."""

    column: str
    denominator: str | None = None
    quantile: float | None = None

    @property
    def name(self) -> str:
        if self.quantile is not None:
            return f"p{100 * self.quantile:.10g}({self.column})"
        return f"{self.column}/{self.denominator}" if self.denominator else self.column

    @property
    def series(self) -> Series:
        return Series(self.column, self.denominator, self.quantile is not None)


@dataclass(frozen=True)
class Layout:
    """Without a `unit` column, each row is a unit."""

    arm: str
    unit: str | None
    metrics: tuple[Metric, ...]
    empty_is_zero: bool

    @cached_property
    def columns(self) -> list[str]:
        names = (name for m in self.metrics for name in (m.column, m.denominator) if name)
        return sorted(set(names))

    @cached_property
    def series(self) -> list[Series]:
        return list(dict.fromkeys(metric.series for metric in self.metrics))
