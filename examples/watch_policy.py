"""Watch what a policy is worth while Q-learning improves it. Start `tdstream serve` first."""

import gymnasium
import numpy as np

from tdstream import Client
from tdstream.gym import Publish

GAMMA, EPISODES = 0.99, 3000
START = 0

random = np.random.default_rng(0)
lake = gymnasium.make("FrozenLake-v1", is_slippery=False)

# One stream is enough: its values follow the policy as it changes.
with Publish(lake, "watch-policy", gamma=GAMMA) as env, Client() as client:
    q = np.zeros((env.observation_space.n, env.action_space.n))
    for episode in range(1, EPISODES + 1):
        explore = max(0.05, 1 - 2 * episode / EPISODES)
        state, _ = env.reset()
        ended = False
        while not ended:
            greedy = np.flatnonzero(q[state] == q[state].max())
            action = random.integers(q.shape[1]) if random.random() < explore else random.choice(greedy)
            next_state, reward, terminated, truncated, _ = env.step(action)
            target = reward if terminated else reward + GAMMA * q[next_state].max()
            q[state, action] += 0.5 * (target - q[state, action])
            state, ended = next_state, terminated or truncated
        if episode % 500 == 0:
            env.flush()
            value = client.value("watch-policy", START)
            print(f"episode {episode:4}: exploring {explore:4.0%}, V(start) = {value:.3f}")
