"""Runs whole tasks in fresh environments, and judges the state that they leave."""

from toolhone.evals.tasks.environment import Subject
from toolhone.evals.tasks.evaluation import evaluate_tasks
from toolhone.evals.tasks.task import read_tasks

__all__ = ["Subject", "evaluate_tasks", "read_tasks"]
