"""Daily rollups: each day's tasks, calls, charges, failures and findings, added up for the pages of figures."""
