"""Sign-in, people, API keys and projects, and the checks of who may open a page or call a route."""
