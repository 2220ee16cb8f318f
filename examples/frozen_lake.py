"""Solve Gymnasium's slippery FrozenLake, and then play the strategy in the environment."""

import gymnasium

import tbsg_lp as tb

EPISODES = 500

env = gymnasium.make("FrozenLake-v1", max_episode_steps=10_000)
game = tb.adapters.from_gymnasium(env, objective=tb.Reachability([15]))
certificate = tb.certify(game)

wins = 0
for seed in range(EPISODES):
    state, _ = env.reset(seed=seed)
    terminated = truncated = False
    while not (terminated or truncated):
        state, reward, terminated, truncated, _ = env.step(certificate.strategy[state])
        wins += reward

chance = certificate.value[game.initial]
print(f"The best chance of crossing is exactly {chance}, or {float(chance):.3f}.")
print(f"In {EPISODES} episodes, the share of crossings was {wins / EPISODES:.3f}.")
