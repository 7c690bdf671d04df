"""Measures how often the right operation is chosen, and whether a change made a difference."""

from toolhone.evals.case import Case, Splits, examples_from, sample_cases, split_cases
from toolhone.evals.casefiles import read_cases, write_cases
from toolhone.evals.custom import FunctionSelector
from toolhone.evals.drafting import draft_cases
from toolhone.evals.evaluation import Evaluation, evaluate, evaluate_retrieval
from toolhone.evals.metering import Meter, MeteredModel
from toolhone.evals.retrieval import score_retrieval
from toolhone.evals.runner import Runner
from toolhone.evals.scores import Comparison, Scores, compare
from toolhone.evals.selectors import ModelSelector, Selector
from toolhone.evals.statistics import wilson
from toolhone.evals.traces import cases_from_traces

__all__ = [
    "Case",
    "Comparison",
    "Evaluation",
    "FunctionSelector",
    "Meter",
    "MeteredModel",
    "ModelSelector",
    "Runner",
    "Scores",
    "Selector",
    "Splits",
    "cases_from_traces",
    "compare",
    "draft_cases",
    "evaluate",
    "evaluate_retrieval",
    "examples_from",
    "read_cases",
    "sample_cases",
    "score_retrieval",
    "split_cases",
    "wilson",
    "write_cases",
]
