"""OpenAI's bill, set beside the estimate."""
