"""What a released version stored opens whole in this one."""

from pathlib import Path

import numpy as np
import pytest

import dd_rl

RUN = {"agent": "dqn", "hidden": "3", "seed": 1}


@pytest.mark.parametrize("version", [1, 2])  # the released ones
def test_each_format_version(version):
    folder = Path(__file__).with_name(f"version_{version}")
    results = dd_rl.load(folder).load()
    assert results.format_version == version
    assert dict(results.sizes) == {"agent": 2, "hidden": 2, "seed": 2, "episode": 12, "step": 3}
    assert [name for name, values in results.items() if values.isnull().all()] == []
    run = results.sel(RUN)
    assert run.episode_length.values.tolist() == [3, 4, 3, 1, 2, 3, 3, 5, 1, 9, 5, 3]
    assert (run.total_steps, run.parameters, run.finished) == (42, 37, True)
    assert (run.final_exact_return.item(), run.true_value[0].item()) == pytest.approx((0.25, 0.490196))
    expected = [-0.28516814, 0.16567639, -0.30393106, -0.49528378]
    np.testing.assert_allclose(dd_rl.load_policy(folder, **RUN)(0), expected, atol=1e-6)
