"""The record: what agents did, whether it worked, and what it cost."""
