"""Limits on spending, with an alert at each threshold."""
