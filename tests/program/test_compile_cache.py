import warnings

import jax
import numpy as np
import platformdirs
import pytest
from jax.experimental.compilation_cache import compilation_cache

from dd_rl.program.compile_cache import compile_cache


@pytest.fixture(params=["ours", "the user's"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: tmp_path)
    settings = {
        "jax_compilation_cache_dir": None if request.param == "ours" else str(tmp_path),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    usual = {name: jax.config.values[name] for name in settings}

    def use(values):
        for name, value in values.items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()

    use(settings)
    yield tmp_path
    use(usual)


def compile_anew(factor):
    with warnings.catch_warnings(record=True) as shown, compile_cache():
        jax.jit(lambda x: x * factor).lower(np.float32(1)).compile()
    assert not shown


@pytest.mark.parametrize("length", [0, 100])
def test_an_entry_that_was_cut_short_is_replaced(folder, length):
    compile_anew(2)
    (entry,) = folder.glob("*-cache")
    compile_anew(3)
    entry.write_bytes(entry.read_bytes()[:length])
    for last_use in folder.glob("*-atime"):  # which JAX writes after the entry
        last_use.unlink()
    compile_anew(2)
    assert len([each for each in folder.glob("*-cache") if each.stat().st_size > 100]) == 2
    repaired = entry.stat().st_mtime_ns
    compile_anew(2)
    assert entry.stat().st_mtime_ns == repaired
