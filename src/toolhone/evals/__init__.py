"""Measures how often the right operation is chosen, and whether a change made a difference."""

from toolhone.evals.case_files import read_cases
from toolhone.evals.cases import Case, examples_from, split_cases
from toolhone.evals.evaluation import evaluate
from toolhone.evals.model_cache import MeteredModel
from toolhone.evals.runner import Runner, score_retrieval
from toolhone.evals.scores import compare
from toolhone.evals.selectors import FunctionSelector, ModelSelector
from toolhone.evals.tasks.evaluation import evaluate_tasks
from toolhone.evals.tasks.task import read_tasks

__all__ = [
    "Case", "FunctionSelector", "MeteredModel", "ModelSelector", "Runner", "compare", "evaluate",
    "evaluate_tasks", "examples_from", "read_cases", "read_tasks", "score_retrieval", "split_cases",
]  # fmt: skip
