"""The HTTP routes for sending and reading sessions."""
