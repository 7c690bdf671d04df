"""Divides a job's requests between the trials and the final test."""

from dataclasses import dataclass

from toolhone.core import Catalog
from toolhone.core.errors import InputError
from toolhone.evals import Case, Meter, Splits, sample_cases
from toolhone.evals.case import MIN_TEST_CASES
from toolhone.evals.selectors import MOST_TURNS

# Half the requests at most are kept for the test: the original, and a layout that may search.
_TEST_RUNS = 1 + MOST_TURNS
_DEV_RUNS_AIMED_FOR = 16


@dataclass(frozen=True)
class Budget:
    """Samples of the splits that the meter's cap can pay for.

    Cached replies count as spent, so that a run which resumes takes the same decisions.
    """

    meter: Meter
    train: list[Case]
    dev: list[Case]
    test: list[Case]

    @classmethod
    def over(
        cls, splits: Splits, meter: Meter, dev_limit: int | None, test_limit: int | None
    ) -> "Budget":
        left = _left(meter)
        test = sample_cases(splits.test, test_limit or _share(left, 2 * _TEST_RUNS))
        if left is not None and (left := left - _TEST_RUNS * len(test)) < -2 * len(test):
            raise InputError(
                f"scoring {len(test)} test cases before and after takes {2 * len(test)} requests",
                remedy="Raise --max-requests.",
            )
        dev = sample_cases(splits.dev, dev_limit or _share(left, _DEV_RUNS_AIMED_FOR))
        return cls(meter, sample_cases(splits.train, len(dev)), dev, test)

    def affords(self, requests: int) -> bool:
        left = _left(self.meter)
        return left is None or requests <= left - _TEST_RUNS * len(self.test)

    def affords_run(self, catalog: Catalog) -> bool:
        """Whether a run over the dev sample leaves enough for the test, at worst."""
        return self.affords(len(self.dev) * (1 if catalog.layout.kind == "flat" else MOST_TURNS))


def _left(meter: Meter) -> int | None:
    return None if meter.cap is None else meter.cap - meter.sent - meter.reused


def _share(requests: int | None, runs: int) -> int | None:
    return None if requests is None else max(MIN_TEST_CASES, requests // runs)
