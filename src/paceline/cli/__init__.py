"""One small module a command. Each imports the rest of Paceline only when it runs."""
