"""The append-only, hash-chained log from which everything else is derived."""
