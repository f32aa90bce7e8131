"""What keeps a rerun from the user's files, and ends it when autofix ends."""
