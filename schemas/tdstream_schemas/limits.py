"""Every limit, in one place. docs/operations.md says what happens past each."""

MESSAGE_BYTES = 16 * 2**20
FRAME_BYTES = 512 * 2**10
FRAME_STEPS = 2**18
KEY_LENGTH = 4096
NESTING = 16
REWARD = 1e100  # sums of squared returns must stay finite
STATES = 20_000_000
ACTIONS = 1_000_000
STREAMS = 1000
LEARNERS = 32
OPEN_EPISODES = 1_000_000
EPISODE_STEPS = 1_000_000
OPEN_STEPS = 25_000_000  # in all of a stream's open episodes together
PAGE = 100_000
STDERR_STATES = 100
RESEND_SECONDS = 7 * 86400
