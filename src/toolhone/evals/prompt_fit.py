"""Moved to `toolhone.models.prompt_fit`."""

from toolhone.models.prompt_fit import DoesNotFit, check_limits, check_whole, is_refusal_for_size

__all__ = ["DoesNotFit", "check_limits", "check_whole", "is_refusal_for_size"]
