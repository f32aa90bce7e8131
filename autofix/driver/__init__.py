"""Splits a check into tasks, has them done, and gathers what they find."""
