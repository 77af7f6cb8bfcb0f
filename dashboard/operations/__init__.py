"""Backups, verification, retention, erasure and monitoring."""
