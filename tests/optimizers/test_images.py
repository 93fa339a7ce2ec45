import jax

import dd_rl
from tests.helpers import one_run


def test_the_dense_layer_after_a_convolution_is_a_matrix_to_an_optimiser_that_cares(train):
    settings = {
        "agent": dd_rl.DQN(batch_size=4, warmup_steps=8),
        "env": {"name": "Catch-bsuite", "rows": 4, "columns": 5},
        "network": {"channels": [2], "hidden": [7]},
        "optimizer": {"name": "muon"},
        "interventions": [dd_rl.ReDo(every=16, batch_size=4)],
    }
    learner = one_run(**settings)[1].learner
    assert learner.params["q"]["hidden_0"]["kernel"].shape == (2, 3, 2, 7)
    shapes = {leaf.shape for leaf in jax.tree.leaves(learner.optimizer)}
    assert (12, 7) in shapes
    assert (2, 3, 2, 7) not in shapes
    assert train(**settings, steps=40).finished.all()
