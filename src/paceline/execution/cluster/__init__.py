"""The engine for a Ray cluster. Only this package imports Ray, and only when it is used."""
