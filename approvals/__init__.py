"""Requests to run an irreversible action, and the decisions on them."""
