"""Measures how often the right operation is chosen, and whether a change made a difference."""

from toolhone.evals.case_files import read_cases, write_cases
from toolhone.evals.cases import Case, Splits, examples_from, sample_cases, split_cases
from toolhone.evals.evaluation import Evaluation, evaluate, evaluate_retrieval
from toolhone.evals.generate import cases_from_traces, draft_cases
from toolhone.evals.model_cache import Meter, MeteredModel
from toolhone.evals.runner import Runner, score_retrieval
from toolhone.evals.scores import Comparison, Scores, compare, wilson
from toolhone.evals.selectors import FunctionSelector, ModelSelector, Selector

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
