"""The pages for findings, their settings, and skills."""
