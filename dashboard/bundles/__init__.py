"""Bundles: a part of the log with its proofs, which verifies anywhere. docs/bundle-format.md specifies them."""
