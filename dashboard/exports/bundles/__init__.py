"""Signed bundles that verify offline."""
