"""Files that people upload, which a worker imports."""
