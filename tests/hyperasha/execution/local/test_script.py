import pytest

from tests.support.processes import run_script


@pytest.mark.parametrize("line", ["import zoo.plugin", "from zoo import plugin", "from zoo.plugin import models as m"])
def test_workers_repeat_the_imports_that_are_there_for_their_effect_and_others_get_advice(tmp_path, line):
    (tmp_path / "zoo").mkdir()
    (tmp_path / "zoo" / "plugin.py").write_text("import models\nmodels.REGISTRY['imported'] = 1.0")
    (tmp_path / "plots.py").write_text("def show(): ...")
    (tmp_path / "models.py").write_text(
        "REGISTRY = {}\ndef make(name):\n    assert name in REGISTRY, f'{name} is not registered'\n    return 1.0"
    )
    source = """
        import sys
        import hyperasha as ha
        import models, plots
        IMPORT

        models.REGISTRY["by hand"] = 2.0

        def objective(trial):
            assert "plots" not in sys.modules
            return models.make(trial.config["name"])

        configs = [{"name": "imported"}, {"name": "by hand"}]
        first, second = ha.tune(objective, {}, configs=configs, mode="min", max_resource=1, n_trials=2).trials
        plots.show()
        print(first.score, second.failure.traceback)
    """
    out, _ = run_script(tmp_path, source.replace("IMPORT", line))
    assert out.startswith("1.0 ") and "do not run the top of your script" in out


@pytest.mark.heavy
def test_environments_that_the_script_registers_exist_in_workers_and_their_children(tmp_path):
    pytest.importorskip("gymnasium")
    source = """
        import multiprocessing, threading
        import gymnasium as gym
        import hyperasha as ha

        SIZE = 0

        class Maze(gym.Env):
            action_space = observation_space = gym.spaces.Discrete(2)

            def size(self):
                return SIZE

        class Named(Maze): ...

        gym.register("Maze-v0", Maze)
        gym.register("my/Named-v0", "__main__:Named")
        gym.register("Locked-v0", Maze, kwargs={"lock": threading.Lock()})
        gym.registry["CartPole-v1"].max_episode_steps = 7

        def objective(trial):
            global SIZE
            SIZE = 5
            assert gym.make("Maze-v0").unwrapped.size() == gym.make("my/Named-v0").unwrapped.size() == 5
            with multiprocessing.get_context("forkserver").Pool(1) as pool:
                assert pool.apply(gym.spec, ["my/Named-v0"]).name == "Named"
            return gym.make("CartPole-v1").spec.max_episode_steps

        print(ha.tune(objective, dict(x=[1]), mode="min", max_resource=1, n_trials=1).best.score)
    """
    assert run_script(tmp_path, source)[0] == "7.0\n"
