"""What all kinds of input share: encodings, lines, and limits on size."""
