"""A released migration imports `models` from here, and it never changes."""
