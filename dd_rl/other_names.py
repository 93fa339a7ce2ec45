"""What to say of a key that a table lacks: a slip of the pen, or another library's name for ours."""

import difflib
import re
from collections.abc import Sequence

_RATIO = "It is the updates for each step: gradient_steps / train_freq"
_SHARE = "It counts steps, not a share of the budget"
_LEARNED = "The temperature starts there, and is always learned"

# Our settings, and the names in Stable-Baselines3 and CleanRL that lead to each.
_THEIR_NAMES = {
    "steps": "total_timesteps n_timesteps",
    "seeds": "seed",
    "env.name": "env_id",
    "agent.learning_rate": "lr policy_lr",
    "agent.critic_learning_rate": "q_lr",
    "agent.n_step": "n_steps",
    "agent.policy_delay": "policy_frequency",
    "agent.target_noise": "target_policy_noise policy_noise",
    "agent.target_noise_clip": "noise_clip",
    "agent.clip_value": "clip_vloss clip_range_vf",
    "agent.normalize_rewards": "norm_reward",
    "agent.warmup_steps": "learning_starts",
    "agent.update_every": "train_freq train_frequency",
    "agent.replay_ratio": "gradient_steps",
    "agent.target_every": "target_update_interval target_network_frequency",
    "agent.epsilon_start": "exploration_initial_eps start_e",
    "agent.epsilon_end": "exploration_final_eps end_e",
    "agent.epsilon_steps": "exploration_fraction",
    "agent.rollout_steps": "n_steps num_steps",
    "agent.num_envs": "n_envs",
    "agent.epochs": "n_epochs update_epochs",
    "agent.batch_size": "",
    "agent.minibatches": "num_minibatches batch_size minibatch_size",
    "agent.clip": "clip_range clip_coef",
    "agent.entropy_coef": "ent_coef",
    "agent.initial_temperature": "ent_coef alpha",
    "agent.value_coef": "vf_coef",
    "agent.normalize_advantages": "normalize_advantage norm_adv",
    "agent.normalize_observations": "norm_obs",
    "agent.anneal_learning_rate": "anneal_lr",
    "agent.gamma": "",
    "agent.buffer_size": "",
    "agent.tau": "",
    "agent.gae_lambda": "",
    "network.hidden": "net_arch policy_kwargs",
    "network.activation": "activation_fn",
    "network.name": "features_extractor_class",
    "network.init": "ortho_init",
    "network.stride": "strides",
    "network.actor": "pi",
    "network.critic": "vf qf",
    "optimizer.name": "use_rms_prop optimizer_class",
    "optimizer.eps": "rms_prop_eps",
    "optimizer.max_grad_norm": "",
    "optimizer.weight_decay": "",
    "optimizer.schedule": "lr_schedule",
    "optimizer.b1": "beta1 betas",
    "optimizer.b2": "beta2",
    "optimizer.momentum": "",
}
_MANY_MEANINGS = ("alpha", "eps", "name")  # so they lead nowhere outside their own table
# Where a value cannot simply be copied: by their name and ours.
_REMARKS = {
    ("gradient_steps", "replay_ratio"): _RATIO,
    ("exploration_fraction", "epsilon_steps"): _SHARE,
    ("clip_range_vf", "clip_value"): "It is true or false, and uses the range `clip`",
    ("ent_coef", "initial_temperature"): _LEARNED,
    ("alpha", "initial_temperature"): _LEARNED,
    ("batch_size", "minibatches"): "It is their number: rollout_steps × num_envs / the size of each",
    ("minibatch_size", "minibatches"): "It is their number: rollout_steps × num_envs / the size of each",
    ("betas", "b1"): "The second is 'b2'",
    ("seed", "seeds"): "It is a count, or a list of seeds",
}


def squash(name: str) -> str:
    """A name without its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]", "", name).lower()


def key_advice(key: str, known: Sequence[str], section: str | None) -> str:
    """The end of the message about an unknown key.

    Args:
        key: As it was typed.
        known: The keys that its table has.
        section: "sweep", "agent", "network" or "optimizer", or None for any other table.
    """
    if section and (advice := counterpart(key, known, section)):
        return advice
    # A name that is only alike, as `learning_starts` and `learning_rate` are, means something else.
    nearest = min(known, key=lambda name: _slips(key, name), default=None)
    if nearest is None:
        return "it takes none"
    if _slips(key, nearest) <= (1 if len(key) < 8 else 2):
        return f"did you mean {nearest!r}?"
    return f"choose from {', '.join(known)}"


def counterpart(key: str, known: Sequence[str], section: str) -> str | None:
    """Advice on a key that is another library's, or that belongs in another table. Arguments as above."""
    for ours, theirs in _THEIR_NAMES.items():
        table, _, name = ours.rpartition(".")
        typed = next((each for each in [*theirs.split(), name] if squash(each) == squash(key)), None)
        is_here = (table or "sweep") == section
        if typed is None or (is_here and known and name not in known):
            continue
        if not is_here and typed in _MANY_MEANINGS:
            continue
        remark = _REMARKS.get((typed, name))
        place = "" if is_here or table else " at the top of the file"
        return f"did you mean {name if is_here else ours!r}{place}?" + (f" {remark}" if remark else "")
    return None


def _slips(typed: str, name: str) -> int:
    """About how many letters were left out, added, changed or swapped."""
    typed, name = squash(typed), squash(name)
    if abs(len(typed) - len(name)) > 2:
        return max(len(typed), len(name))
    blocks = difflib.SequenceMatcher(None, typed, name).get_matching_blocks()
    return max(len(typed), len(name)) - sum(block.size for block in blocks)
