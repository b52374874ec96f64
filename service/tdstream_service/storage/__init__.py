"""What is kept on disk: each stream's journal, and the checkpoints derived from it."""
