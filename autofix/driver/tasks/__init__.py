"""The units of work in a check. Each depends on its arguments alone, so any process may do it."""
