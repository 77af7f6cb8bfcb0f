"""The price book, and what each task is charged."""
