import pytest

from hyperasha.cli.searchfile import SearchFile
from hyperasha.storage.fingerprints import changed, fingerprint


@pytest.mark.parametrize(
    ("command", "sources", "others"),
    [
        ("{python} train.py --config=a.json --out b.yaml data.csv m.json", "train.py net.py a.json", "b.yaml m.json"),
        ("sh run.sh", "run.sh train.py net.py", "log.yaml old.py data.csv"),
        ("sh -c 'python -m pkg.main a.yaml'", "pkg/main.py a.yaml", "train.py"),
        ("sh job {model}.yaml", "job a.yaml b.yaml", "log.yaml"),
        ("{python} hy.py", "hy.py conf/model/big.yaml", "a.yaml"),
    ],
)
def test_scripts_and_configurations_count_and_outputs_and_data_do_not(write, tmp_path, command, sources, others):
    texts = {
        "train.py": "import net",
        "run.sh": "# python old.py\npython train.py data.csv > log.yaml",
        "hy.py": "import hydra\nhydra.main(config_path='conf')",
    }
    for name in (*sources.split(), *others.split()):
        write(name, texts.get(name, "x = 0"))
    keys = f'command = "{command}"\nmode = "min"\nmax_resource = 1\nspace.model = ["a", "b"]'
    objective = SearchFile.read(write("search.toml", keys)).runner(tmp_path / "run", False).objective
    for name in (*sources.split(), *others.split()):
        before = fingerprint(objective)
        write(name, texts.get(name, "") + "\nx = 1")
        assert changed(before, fingerprint(objective)) == ([name.split("/")[-1]] if name in sources.split() else [])
