"""The audit log: segments, checkpoints, verification and erasure."""
