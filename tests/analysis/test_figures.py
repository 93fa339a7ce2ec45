import numpy as np

from dd_rl.analysis import learning_curves, save_figures


def test_curves_show_the_seed_means_and_further_axes_get_their_own_figures(train, tmp_path):
    grid = {"network.hidden": [[6], [2]], "agent.gamma": [0.9, 0.99]}
    results = train(agent=[{"name": "a2c"}, {"name": "dqn"}], grid=grid, seeds=3, episodes=20)
    part = results.sel(gamma=0.9)
    figure = learning_curves(part)
    assert [text.get_text() for text in figure.legends[0].texts] == ["2", "6"]
    expected = [part.episode_entropy[0], part.episode_softmax_entropy[1], *part.episode_return]
    for axes, series in zip(figure.axes, expected, strict=True):
        np.testing.assert_allclose(axes.lines[0].get_ydata(), series.sel(hidden="2").mean("seed"), rtol=1e-5)

    written, left_out = save_figures(results, tmp_path / "figures")
    assert ([path.name for path in written], left_out) == (
        ["learning_curves-1-0.9.png", "learning_curves-2-0.99.png"],
        0,
    )
    assert learning_curves(part.sel(agent="dqn")).axes[0].get_title() == "DQN, gamma = 0.9"
