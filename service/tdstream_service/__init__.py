"""The tdstream service: intake, journal, learners, HTTP API and command line."""
