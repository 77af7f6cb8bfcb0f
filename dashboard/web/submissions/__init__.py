"""What every form gets: it acts once however often it is sent, and a refusal gives back what was typed."""
