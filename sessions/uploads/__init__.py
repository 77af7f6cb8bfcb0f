"""Captures dropped on the import page, stored in the background."""
