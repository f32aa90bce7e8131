"""Summaries of calls, which spare the interpreter from running the same code again."""
