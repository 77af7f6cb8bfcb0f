"""Released migrations import `money` from here, and they never change."""
