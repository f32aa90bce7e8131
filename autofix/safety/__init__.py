"""Proves repairs safe. Each kind of edit has preconditions, and what is unknown fails them."""
