from dd_rl import Sweep


def test_each_sweep_file_gets_the_modules_beside_it_as_they_are_now(tmp_path):
    def read(folder, gamma):
        (folder := tmp_path / folder).mkdir(exist_ok=True)
        (folder / "own_helper.py").write_text(f"GAMMA = {gamma}")
        (folder / "own.py").write_text(
            "import dd_rl, own_helper\nclass Own(dd_rl.DQN):\n    gamma: float = own_helper.GAMMA"
        )
        (folder / "s.toml").write_text('steps = 1\nagent.name = "own:Own"\nenv.name = "FrozenLake"')
        return Sweep.from_file(folder / "s.toml")

    sweeps = [read("a", 0.1), read("b", 0.2), read("b", 0.3)]
    assert [sweep.setups[0].agent.gamma for sweep in sweeps] == [0.1, 0.2, 0.3]
    assert len({sweep.sources["own:Own"] for sweep in sweeps}) == 3
