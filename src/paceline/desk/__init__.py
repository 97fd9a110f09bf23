"""The commands for working at the desk: time and profile."""
