"""Prices and charges."""
