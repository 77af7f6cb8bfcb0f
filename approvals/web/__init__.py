"""The pages and API routes for approvals."""
