"""Messages that wait to be sent, with retries."""
