"""Where runs of the interpreter start, and what they are given."""
