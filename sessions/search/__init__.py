"""Full-text search, on each database's own index."""
