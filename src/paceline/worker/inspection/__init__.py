"""Profiles a case's calls and allocations, for `explain`. None of this runs during timing."""
