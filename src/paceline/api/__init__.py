"""One function a command, each returning typed results."""
