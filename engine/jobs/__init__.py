"""Long work, queued for worker processes."""
