"""The `hunt` command: searches for inputs on which a function got slower."""
