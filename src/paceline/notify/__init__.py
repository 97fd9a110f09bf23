"""Sends alerts and the gate's results to people, through GitHub, GitLab, mail and chat."""
