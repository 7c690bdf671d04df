"""The executor and its middleware."""

from toolhone.execution.approval import Approval, ApprovalRequest
from toolhone.execution.executor import Executor
from toolhone.execution.middleware import PerTool
from toolhone.execution.policy import Policy, restrict

__all__ = ["Approval", "ApprovalRequest", "Executor", "PerTool", "Policy", "restrict"]
