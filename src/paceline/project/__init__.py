"""The measured project: its config, its git history, checkouts and builds."""
