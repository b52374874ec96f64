"""The threads that follow the journal and keep the learners current."""
