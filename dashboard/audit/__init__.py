"""Work on the log that spans both apps: verifying, erasing, and backing up."""
