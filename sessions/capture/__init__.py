"""Following an OpenAI project: finding its sessions, reading their streams and saved state, and acting on them."""
