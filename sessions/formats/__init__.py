"""Bytes to records to provider-neutral facts. Nothing here touches a database."""
