"""The live dashboard: the history that it draws, its routes and its page."""
