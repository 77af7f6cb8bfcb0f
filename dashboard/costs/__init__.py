"""Cost pages, charts and routes."""
