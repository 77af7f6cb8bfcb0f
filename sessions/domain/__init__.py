"""Typed, provider-neutral facts, and the pure rules over them. Nothing here imports Django."""
