"""A catalog inside pydantic-ai, and pydantic-ai's tools as ours."""

from toolhone.core.errors import require_extra

require_extra("pydantic_ai", "pydantic-ai")

from toolhone.pydantic_ai.inbound import from_pydantic_ai, from_toolset
from toolhone.pydantic_ai.outbound import to_capability, to_toolset

__all__ = ["from_pydantic_ai", "from_toolset", "to_capability", "to_toolset"]
