"""Findings, and the use of skills."""
