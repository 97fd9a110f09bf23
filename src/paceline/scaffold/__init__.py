"""The commands that write starter files: init and demo."""
