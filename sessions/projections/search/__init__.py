"""Full-text search and the filters of the session list."""
