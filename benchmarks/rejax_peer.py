"""rejax's version of a dd-rl agent, run as its users run it: one `jit` of a `vmap` over seeds.

    python benchmarks/rejax_peer.py SWEEP_FILE

The last line printed is JSON, as the baseline's is.
"""

import json
import sys
import time

import gymnax
import jax
import rejax
from gymnax.wrappers import LegacyStepAPIWrapper

import dd_rl


class Legacy(LegacyStepAPIWrapper):
    def __deepcopy__(self, memo: dict) -> "Legacy":
        return self


def algorithm(sweep: dd_rl.Sweep) -> rejax.Algorithm:
    (setup,) = sweep.setups
    agent, network = setup.agent, setup.network
    env, env_params = gymnax.make(setup.env.kind())
    shared = {
        "env": Legacy(env),
        "env_params": env_params,
        "total_timesteps": sweep.steps,
        "eval_freq": sweep.steps,
        "skip_initial_evaluation": True,
        "learning_rate": agent.learning_rate,
        "gamma": agent.gamma,
    }
    if isinstance(agent, dd_rl.PPO):
        return rejax.PPO.create(
            **shared,
            agent_kwargs={"activation": network.activation, "hidden_layer_sizes": network.hidden},
            num_envs=agent.num_envs,
            num_steps=agent.rollout_steps,
            num_epochs=agent.epochs,
            num_minibatches=agent.minibatches,
            gae_lambda=agent.gae_lambda,
            ent_coef=agent.entropy_coef,
            normalize_observations=agent.normalize_observations,
            max_grad_norm=setup.optimizer.max_grad_norm,
        )
    return rejax.SAC.create(
        **shared,
        hidden_layer_sizes=network.hidden,
        batch_size=agent.batch_size,
        buffer_size=setup.experience.buffer_size,
        fill_buffer=agent.warmup_steps,
        polyak=1 - agent.tau,
    )


def main() -> None:
    # JAX has started by now, so reading the sweep cannot change this process's devices or flags.
    jax.devices()
    sweep = dd_rl.Sweep.from_file(sys.argv[1])
    peer = algorithm(sweep).replace(eval_callback=lambda *_: ())
    keys = jax.random.split(jax.random.PRNGKey(0), sweep.runs)
    started = time.perf_counter()
    program = jax.jit(jax.vmap(peer.train)).lower(keys).compile()
    compiled = time.perf_counter()
    states, _ = jax.block_until_ready(program(keys))
    report = {"compile_s": compiled - started, "run_s": time.perf_counter() - compiled}
    print(json.dumps({**report, "steps": int(states.global_step.sum())}))


if __name__ == "__main__":
    main()
