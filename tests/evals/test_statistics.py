import pytest

from toolhone.evals import Case, compare, examples_from, split_cases
from toolhone.evals.cases import sample_cases
from toolhone.evals.scores import Outcome, Scores, exact_mcnemar, wilson

CASES = [Case(f"request {number}", ("a",)) for number in range(2000)]


def scores(marks):
    """1 is a hit, 0 a miss and e an error. v is a hit with right values, and w with wrong."""
    values = {"v": True, "w": False}
    outcomes = [
        Outcome(
            case,
            right=mark in "1vw",
            values_right=values.get(mark),
            error="down" if mark == "e" else None,
        )
        for case, mark in zip(CASES, marks, strict=False)
    ]
    return Scores("test", outcomes)


def test_wilson_intervals():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert wilson(0, 0) == (0, 1)


def test_the_paired_test_is_exact_and_two_sided():
    assert exact_mcnemar(6, 0) == exact_mcnemar(0, 6) == 2 / 64
    assert exact_mcnemar(8, 2) == 2 * (1 + 10 + 45) / 1024
    assert exact_mcnemar(0, 0) == exact_mcnemar(3000, 3000) == 1


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("0000001111", "1111111111", "better"),
        ("1111111111", "0000001111", "worse"),
        ("0000011111", "1111111111", "inconclusive"),
        ("00000000", "11111111", "inconclusive"),
        ("eeeeee1111111111", "1111111111111111", "inconclusive"),
    ],
)
def test_verdicts(before, after, verdict):
    assert compare(scores(before), scores(after)).verdict == verdict


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("v" * 6 + "1" * 4, "w" * 6 + "1" * 4, "worse"),
        ("v" * 6 + "0" * 20, "w" * 6 + "v" * 20, "worse"),
        ("v" * 10, "w" * 3 + "v" * 7, "inconclusive"),
        ("w" * 10, "v" * 10, "no worse and cheaper"),
        ("v" * 9, "w" * 9, "inconclusive"),
    ],
)
def test_wrong_values_count_against_a_cheaper_plan(before, after, verdict):
    assert compare(scores(before), scores(after)).weighed((1, 0.5), 0) == verdict


def test_copies_of_a_request_are_one_piece_of_evidence():
    before, after = (Scores("t", [Outcome(CASES[0], right=hit)] * 30) for hit in (False, True))
    assert compare(before, after)[2:5] == (1, 0, 1)


def test_an_error_is_not_a_miss():
    assert scores("10ee").accuracy == 0.5
    assert scores("ee").accuracy is None


def test_the_split_is_stable_and_about_50_20_30():
    splits = split_cases(CASES)
    assert [len(part) / 2000 for part in splits] == pytest.approx([0.5, 0.2, 0.3], abs=0.03)
    assert split_cases(CASES[:500]).test == [case for case in splits.test if case in CASES[:500]]
    assert Case("¿Qué  HORA es?").key == Case("que hora es").key == "98c9aef916845fc1"
    assert not split_cases(CASES[:9]).enough


def test_a_request_named_for_test_takes_its_twins_along():
    twins = [Case("Hi!", split="train"), Case("hi", split="test"), Case("HI")]
    assert split_cases(twins) == ([], [], twins)


def test_a_larger_sample_holds_the_smaller():
    assert sample_cases(CASES, 50)[:20] == sample_cases(CASES[::-1], 20)


def test_examples_come_from_cases_with_one_operation():
    cases = [Case("x", ("a",)), Case("x", ("a",)), Case("y", ("a", "b")), Case("z")]
    assert examples_from(cases) == {"a": ["x"]}
