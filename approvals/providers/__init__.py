"""Who is told of a decision, and how."""
