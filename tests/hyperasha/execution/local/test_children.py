import pytest

from tests.support.processes import run_script


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_script_without_a_main_guard_can_send_its_classes_to_children_and_back(tmp_path, method):
    source = f"""
        import multiprocessing
        from dataclasses import dataclass
        import hyperasha as ha

        print("the script runs")
        multiprocessing.set_start_method({method!r})

        @dataclass
        class Batch:
            total: int

        class OnlyInTheSpace:
            size = 3

        def start(value):
            global OFFSET
            OFFSET = value

        def load(data):
            return Batch(data.size + OFFSET)

        def objective(trial):
            assert multiprocessing.get_start_method() == {method!r}
            with multiprocessing.Pool(1, start, [10]) as pool:
                batch = pool.apply_async(load, [trial.config["data"]()]).get(60)
            assert type(batch) is Batch
            return batch.total

        options = dict(mode="min", max_resource=1, n_trials=1, progress=False, directory="run")
        print(ha.tune(objective, dict(data=[OnlyInTheSpace]), **options).best.score)
    """
    assert run_script(tmp_path, source) == ("the script runs\n13.0\n", "")
    assert not list(tmp_path.glob("run/logs/*"))


@pytest.mark.heavy
@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_scripts_own_dataset_works_in_a_data_loader_with_workers(tmp_path, method):
    pytest.importorskip("torch")
    source = f"""
        import torch
        import hyperasha as ha

        class Squares(torch.utils.data.Dataset):
            def __len__(self):
                return 4

            def __getitem__(self, index):
                return index**2

        def objective(trial):
            loader = torch.utils.data.DataLoader(Squares(), num_workers=2, multiprocessing_context={method!r})
            return sum(loader).item()

        print(ha.tune(objective, dict(x=[1]), mode="min", max_resource=1, n_trials=1).best.score)
    """
    assert run_script(tmp_path, source)[0] == "14.0\n"
