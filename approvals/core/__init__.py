"""Requests for approval: their states, votes and release."""
