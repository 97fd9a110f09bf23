"""The measured project's files: its git history, and private checkouts of it."""
