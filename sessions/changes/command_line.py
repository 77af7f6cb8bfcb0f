"""How a command ends when its change waits. No Django, since `watchbill config --server` runs without it."""

WAITING_EXIT_CODE = 3
WAITING_MESSAGE = "Nothing has changed yet. Change {change_id} waits for a second admin's approval: {change_url}"
