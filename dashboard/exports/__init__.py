"""Audit reports as HTML, PDF, CSV or a bundle."""
