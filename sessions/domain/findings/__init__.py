"""The rules that give findings, and what they are given to look at."""
