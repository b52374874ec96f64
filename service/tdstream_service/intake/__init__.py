"""From messages to clean trajectories in the journal."""
