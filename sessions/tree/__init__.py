"""Sessions, tasks, turns, subagents and items, and how facts merge into them."""
