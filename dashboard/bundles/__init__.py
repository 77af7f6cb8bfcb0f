"""Bundles: a part of the log with its proofs, which verifies anywhere. docs/log-format.md specifies them."""
