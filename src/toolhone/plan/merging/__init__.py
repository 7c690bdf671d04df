"""Makes one tool of several operations."""
