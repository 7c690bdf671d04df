"""Programs that a model writes: checked, run in a sandbox, and kept in a journal."""
