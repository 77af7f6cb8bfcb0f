"""Pages and API routes, by feature."""
