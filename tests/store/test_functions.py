"""Functions as settings, and written-out defaults, in a run's identity. Nothing trains."""

import sys
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
import pytest

from dd_rl import InputError
from dd_rl.identity.fingerprints import changes, fingerprint
from tests.store.test_identities import Weighted, numbers, refused, stored, sweep

init = nn.initializers


class Net(nn.Module):
    act: object = nn.relu

    @nn.compact
    def __call__(self, x):
        return self.act(nn.Dense(4)(x))


def square(x):
    return x * x


def entries(value):
    return fingerprint({"f": value}).entries


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda: optax.linear_schedule(1.0, 0.0, 1), lambda: optax.cosine_decay_schedule(1.0, 1)),
        (lambda: optax.linear_schedule(1.0, 0.0, 1), lambda: optax.linear_schedule(1.0, 0.5, 1)),
        (init.orthogonal, init.lecun_normal),
        (init.lecun_normal, init.he_normal),
        (init.lecun_normal, init.lecun_uniform),
        (init.normal, lambda: init.normal(dtype=jnp.bfloat16)),
        (lambda: optax.clip(1.0), lambda: optax.clip_by_global_norm(0.1)),
        (optax.scale_by_adam, optax.scale_by_radam),
        (lambda: optax.adam(1.0), lambda: optax.radam(1.0)),
        (lambda: jax.grad(square), lambda: jax.vmap(square)),
    ],
)
def test_what_a_library_makes_is_known_by_its_factory_and_values(first, second):
    assert entries(first()) == entries(first())
    assert changes(entries(first()), entries(second()))


def test_an_upgrade_may_move_a_factory_and_change_its_insides(tmp_path, monkeypatch):
    (package := tmp_path / "site-packages" / "rates").mkdir(parents=True)
    monkeypatch.syspath_prepend(package.parent)

    def installed(module, body):
        (package / f"{module}.py").write_text(f"def decay(rate):\n {body}\n return schedule")
        (package / "__init__.py").write_text(f"from .{module} import decay\n__version__ = {module!r}")
        made = __import__("rates").decay(0.5)
        result = sweep(optimizer={"schedule": made})
        del sys.modules["rates"], sys.modules[f"rates.{module}"]
        return result

    old = installed("_old", "def schedule(x, power=1): return rate * x")
    new = installed("_newer", "floor = 0\n def schedule(x, power=1.0): return rate * x + floor")
    assert numbers(old, new) == [0]


def test_a_library_may_move_a_function_that_is_a_setting(monkeypatch):
    def made():
        grid = {"network.act": [nn.gelu, nn.tanh, nn.relu]}
        return sweep(agent=Weighted(weights=nn.gelu), network=Net, optimizer={"schedule": nn.gelu}, grid=grid)

    old = made()
    assert old.axes["act"] == ["jax:gelu", "jax:tanh", "jax:relu"]
    manifest = stored(old)
    monkeypatch.setattr(nn.gelu, "__module__", "jax._src.elsewhere")
    assert numbers(manifest, made()) == [0, 1, 2]


@pytest.mark.parametrize(
    ("key", "make", "others"),
    [
        ("optimizer.schedule", lambda x: optax.linear_schedule(1.0, x, 1), {}),
        ("optimizer.schedule", {0.0: lambda x: 1.0, 0.25: lambda x: 1 - x, 0.5: lambda x: x}.get, {}),
        ("optimizer.name", lambda x: partial(optax.sgd, momentum=x), {}),
        ("network.act", lambda x: partial(nn.leaky_relu, negative_slope=x), {"network": Net}),
        ("network.name", lambda x: Net(partial(nn.leaky_relu, negative_slope=x)), {}),
        ("agent.weights", lambda x: [lambda: x], {"agent": Weighted()}),
    ],
)
def test_functions_of_one_name_form_an_axis_that_grows(key, make, others):
    def made(*values):
        return sweep(grid={key: list(map(make, values))}, **others)

    old, new = made(0.0, 0.5), made(0.25, 0.5, 0.0)
    name = key.partition(".")[2]
    before, after = (each.axes.get(name) or each.axes[key] for each in (old, new))
    assert before == [after[2], after[1]]
    assert len({setup.structure() for setup in new.setups}) == 3
    assert numbers(old, new) == [2, 1]
    assert numbers(made(0.0), new) == [2]
    refused(old, made(0.25, 0.5), "has changed")
    refused(old, made(0.5), "no longer has")
    with pytest.raises(InputError, match="appears twice"):
        made(0.5, 0.5)


@pytest.mark.parametrize(
    ("name", "key", "default"),
    [
        ("adamw", "weight_decay", 0.01),
        ("adamw", "eps", 1e-8),
        ("optax:adamw", "weight_decay", 1e-4),
        ("lion", "weight_decay", 1e-3),
        ("yogi", "eps", 1e-3),
    ],
)
def test_a_default_that_is_written_out_is_the_same_run(name, key, default):
    left_out, same, other = (
        sweep(optimizer={"name": name, **own}) for own in ({}, {key: default}, {key: 2 * default})
    )
    assert numbers(left_out, same) == numbers(same, left_out) == [0]
    refused(left_out, other, f"optimizer.{key} was")
