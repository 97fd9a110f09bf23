"""The commands that write to the store and read from it: run, log, import, show and export."""
