"""What tdstream's parts agree on: messages, settings, state keys, topics and frames. No I/O."""
