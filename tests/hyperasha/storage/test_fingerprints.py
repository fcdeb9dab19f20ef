import itertools
import json
import os
import runpy
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from hyperasha.storage.fingerprints import changed, file_fingerprint, fingerprint, named_files
from hyperasha.storage.fingerprints.files import is_own
from hyperasha.storage.fingerprints.syntax import digest

HEADER = """
import argparse, collections, dataclasses, functools, itertools, logging, pathlib, random, threading, time
import numpy as np
"""


@pytest.fixture
def load(tmp_path):
    """Runs source as a script of its own, and gives its `f`."""
    numbers = itertools.count()

    def load(source, *, with_file=True):
        source, names = HEADER + textwrap.dedent(source), {"__name__": "__main__"}
        path = tmp_path / f"script{next(numbers)}.py"
        if with_file:
            path.write_text(source)
        exec(compile(source, str(path), "exec"), names)
        return names["f"]

    return load


# Each program is run with 1 and with 2 in place of the question mark.
EDITS = [
    "def f(x): return x + ?",
    "f = [lambda x: x + 1, lambda x: x + 2][? - 1]",
    "def g(x): return x * ?\ndef f(x): return g(x)",
    "DECAY = 0.?\ndef f(x): return [x * DECAY for _ in range(2)]",
    "A, B = ?, 3 - ?\ndef f(x): return A - B",
    "def make(k): return lambda x: x * k\nf = make(?)",
    "def f(x, k=?): return x * k",
    "def f(x, *, k=(?,)): return x * k[0]",
    "def g(x, k): return x * k\nf = functools.partial(g, k=?)",
    "def g(s, x): return x * s['k']\nf = functools.partial(g, {'k': ?})",
    "def twice(g):\n  @functools.wraps(g)\n  def w(*a): return ? * g(*a)\n  return w\n@twice\ndef f(x): return x",
    "@functools.cache\ndef g(): return ?\ndef f(x): return g()",
    "class C:\n  def __init__(s, k): s._k = k\n  def __call__(s, x): return s._k\nf = C(?)",
    "class C:\n  def __init__(s, k): s.k = k\n  def m(s, x): return s.n()\n  def n(s): return s.k\nf = C(?).m",
    "class B:\n  def m(s): return ?\nclass C(B):\n  def m(s): return super().m()\ndef f(x): return C().m()",
    "class C:\n  _K = ?\n  @property\n  def k(s): return s._K\nf = C",
    "@dataclasses.dataclass\nclass C:\n  k: int = ?\ndef f(x): return C().k",
    "@dataclasses.dataclass(slots=True)\nclass C:\n  k: int\nf = [C(?)]",
    "args = argparse.Namespace(env='v?')\ndef f(x):\n  args.lr = x\n  return len(args.env)",
    "S = {'a': {'b': ?}}\ndef f(x): return dict(**S)",
    "S = {'a': ?}\ndef f(x):\n  S['lr'] = x\n  return S.get('a')",
    "X = np.arange(9.0) * ?\ndef f(x):\n  batch = X[[x]]\n  batch += 1\n  return batch",
    "X = np.arange(9.0) * ?\ndef g(X):\n  X = X.copy()\n  X -= 1\n  return X\ndef f(x): return g(X)",
    "X = np.full((3000, 1000), ?).T\ndef f(x): return X.sum()",
    "import pandas as pd\nX = pd.DataFrame({'a': [1.0], 'b': ['?']})\ndef f(x): return X.b",
    "import scipy.sparse\nX = scipy.sparse.eye(3) * ?\ndef f(x): return X",
    "g = [np.sin, np.cos][? - 1]\ndef f(x): return g(x)",
    "from sklearn.svm import SVC\nm = SVC(C=?)\ndef f(x): return m.fit(x)",
    "from sklearn.metrics import make_scorer\nf = make_scorer(lambda a, b: ?)",
    "from sklearn import pipeline, preprocessing as p\nf = pipeline.make_pipeline(p.FunctionTransformer(lambda x: ?))",
    "f = {'a': [{'x', 'y?'}, b'a']}",
    "class P:\n  def __init__(s, k): s.k = k\n  def m(s): return s.k\nf = [P(k) for k in [*range(30), ?]]",
    "X = np.zeros(5_000_000)\nX[1_679_011] = ?\ndef f(x): return X.sum()",
    "X = np.zeros((3000, 2000))[::2, ::2]\nX[701, 303] = ?\ndef f(x): return X.sum()",
    "X = [np.eye(3, k=1), np.eye(3, k=1).T][? - 1]\ndef f(x): return X.sum()",
    "X = ['a'] * 200_000\nX[67_891] = '?'\ndef f(x): return X",
    "X = {i: [i] for i in range(30_000)}\nX[12_347] = [?]\ndef f(x): return X",
    "X = [{0: 0}] * 3000\nX[1237] = {0: ?}\ndef f(x): return X",
    "class P:\n  def __init__(s, k): s.k = k\nf = [P(0) for _ in range(30_000)]\nf[23_457].k = ?",
    "f = [[[[0] for _ in range(23)] for _ in range(900)], np.full(3, ?)]",
    "import pandas as pd\nf = pd.DataFrame({'a': 0.0, 'b': ['a'] * 200_000})\nf.loc[67_891, 'b'] = '?'",
    "import pandas as pd\nf = pd.DataFrame({'a': [1.0, 2.0]}, index=[0, ?])",
    "import pandas as pd\nf = pd.Series([1.0, 2.0], index=[['a', 'a'], [0, ?]])",
    "import pandas as pd\nf = pd.Series(range(9))[?:][:3] - ?",
    "import pandas as pd\nf = pd.DataFrame({'a': pd.date_range('200?', periods=5, tz='UTC')})",
    "import pandas as pd\nf = pd.Series(pd.period_range('200?', periods=5, freq='D'))",
    "f = np.ma.array([5, 5], mask=[0, ? - 1])",
    "class P:\n  __slots__ = ['k']\nf = [P() for _ in range(3000)]\nf[1237].k = ?",
    "f = [argparse.Namespace(k=0) for _ in range(3000)]\nf[1237].k = ?",
    "S = {'n': ?}\ndef f(x):\n  S.update(x)\n  return S['n']",
    "S = {'n': ?}\ndef f(x):\n  for k in x: S[k] = x[k]\n  return dict(**S)",
    "class A:\n  K = ?\ndef f(x): return globals()[x]()",
    "import datetime\nSPLIT = datetime.date(2020, ?, 1)\ndef f(x): return x < SPLIT",
    "import datetime\nSPLIT = datetime.datetime(2020, ?, 1)\ndef f(x): return x < SPLIT",
    "import rich.progress_bar\np = rich.progress_bar.ProgressBar(style='env-v?')\ndef f(x): return p",
    "import rich.progress_bar\np = rich.progress_bar.ProgressBar(total=?)\ndef f(x): return p",
]


@pytest.mark.parametrize("with_file", [True, False])
@pytest.mark.parametrize("source", EDITS)
def test_an_edit_is_seen_and_a_repeat_is_not(load, source, with_file):
    first, again, edited = (fingerprint(load(source.replace("?", n), with_file=with_file)) for n in "112")
    assert changed(first, again) == []
    assert changed(first, edited)


STATE = [
    "calls = []\ndef f(x): calls.append(x); return len(calls)",
    "n = 0\ndef g():\n  global n\n  n += 1\ndef f(x): return n, g()",
    "def make():\n  n = 0\n  def f(x):\n    nonlocal n\n    n += 1\n  return f\nf = make()",
    "S = {'n': 0}\ndef f(x): S['n'] += 1; return dict(S)",
    "n = [0]\ndef f(x): n[0] += 1",
    "cache = {}\ndef f(x):\n  if x not in cache: cache[x] = 1\n  return cache[x]",
    "S = {'n': 1}\ndef f(x): S.update(n=x, m=x); return dict(**S), S['n']",
    "def f(x, cache={}): return cache.setdefault(x, 1)",
    "seen = collections.defaultdict(list)\ndef f(x): seen[x].append(1)",
    "def f(x): f.calls += 1\nf.calls = 0",
    "class C:\n  def __init__(s): s.n, s.a = 0, []\n  def __call__(s, x): s.n += 1; s.a.append(x); s.z = 1\nf = C()",
    "class C:\n  n = 0\n  def __init__(s): C.n += 1\ndef f(x): return C()",
    "class C:\n  @functools.cached_property\n  def k(s): return random.random()\nc = C()\ndef f(x): return c.k",
    "r, c = np.random.default_rng(), itertools.count()\ndef f(x): r.random(), next(c)",
    "lock, log = threading.Lock(), logging.getLogger()\ndef f(x): lock.acquire(False), log.debug(x)",
    "out, start = pathlib.Path(str(random.random())), time.time()\ndef f(x): return out / 'a', start",
    "w = np.zeros(3)\ndef f(x): w[:] = w + 1",
    "class C:\n  def __init__(s): s.__n = 0\n  def __call__(s, x): s.__n += 1\nf = C()",
    "from sklearn.linear_model import Ridge\nm = Ridge()\ndef f(x): m.set_params(alpha=x).fit([[0], [1]], [0, 1])",
]
STATE_SEEN_IN_SOURCE = [
    "start = time.perf_counter()\ndef f(x): return time.perf_counter() - start",
    "w = np.zeros(3)\ndef step(v): v -= 1\ndef f(x): step(w)",
    "w = np.zeros(3)\ndef f(x):\n  v = w\n  v += 1",
    "w = [np.zeros(3)]\ndef f(x):\n  for v, g in zip(w, [1]): v += g",
    "w = np.arange(99)\ndef f(x): np.random.shuffle(w)",
    "def g(log, x): log.append(x)\nf = functools.partial(g, [])",
]


@pytest.mark.parametrize(
    ("source", "with_file"), [*itertools.product(STATE, [True, False]), *((s, True) for s in STATE_SEEN_IN_SOURCE)]
)
def test_state_that_the_function_changes_is_left_out(load, source, with_file):
    function = load(source, with_file=with_file)
    before = fingerprint(function)
    function(5)
    assert fingerprint(function) == before == fingerprint(load(source, with_file=with_file))


@pytest.mark.parametrize(
    ("template", "first", "second"),
    [
        ("w = np.zeros(3)\ndef f(x):\n  w[0] = x\n  return w.{}()", "sum", "max"),
        ("a, b = dict(x=1, z=2), dict(y=3)\ndef f(): return a['x'] - {}", "a['z'] + b['y']", "b['y'] + a['z']"),
        ("S = dict(k={})\ndef g(s):\n  s = dict(s)\n  s.update(a=1)\n  return s\ndef f(): return g(S)", 1, 2),
        ("X = [{}]\ndef g(a, b, c): return c\ndef f(*x): return g(*x, X)", 1, 2),
    ],
)
def test_leaving_out_names_and_state_hides_no_edit(load, template, first, second):
    assert changed(fingerprint(load(template.format(first))), fingerprint(load(template.format(second))))


def test_defaults_that_the_function_overwrites_count_where_it_reads_them(load):
    source = "a = argparse.Namespace(env={}, n_trials={})\ndef f(k, v):\n  setattr(a, k, v)\n  return a.env"
    first, longer, other = (fingerprint(load(source.format(*a))) for a in [(1, 1), (1, 2), (2, 1)])
    assert changed(first, longer) == []
    assert changed(first, other) == ["a.env"]


@pytest.mark.parametrize(
    "path", ["'data/x.npy'", "DATA / 'x.npy'", "f'{DATA}/x.npy'", "os.path.join('data', 'x.npy')", "FILES['train']"]
)
def test_a_file_that_the_code_names_is_found(load, tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    function = load(f"import os\nDATA, FILES = pathlib.Path('data'), dict(train='data/x.npy')\ndef f(x): return {path}")
    assert named_files(function) == []
    (tmp_path / "data").mkdir()
    np.save("data/x.npy", [1])
    np.save("data/other.npy", [1])
    assert named_files(function) == [str(tmp_path / "data/x.npy")]


def test_another_folder_of_data_is_a_change_and_a_new_output_folder_or_a_move_is_not(load, tmp_path):
    for name in ("mnist", "cifar", "moved/mnist"):
        (tmp_path / name / "train").mkdir(parents=True)
    mnist, cifar, moved, output = (
        fingerprint(load(f"P = pathlib.Path({str(tmp_path / name)!r})\ndef f(x): return P"))
        for name in ("mnist", "cifar", "moved/mnist", "out-1")
    )
    assert changed(mnist, cifar) == ["the path cifar"]
    assert changed(mnist, moved) == changed(mnist, output) == changed(output, mnist) == []


def test_a_huge_mapped_file_is_known_by_its_last_change(tmp_path):
    array = np.memmap(tmp_path / "huge", np.uint8, "w+", shape=2**30 + 1)
    before = fingerprint(array)
    assert changed(before, fingerprint(array)) == []
    os.utime(tmp_path / "huge", (0, 0))
    assert changed(before, fingerprint(array))


def test_a_large_web_of_objects_gives_few_parts(load):
    graph = load("""
        class Node:
            def degree(self): return len(self.near)
        f = [Node() for _ in range(300)]
        for i, node in enumerate(f):
            node.near = f[i - 3 : i + 3]
    """)
    assert len(fingerprint(graph)) < 30


def test_a_switch_that_only_interrupts_is_left_out(load):
    source = "STOP_AT = {}\ndef f(x):\n  if x == STOP_AT: raise KeyboardInterrupt"
    assert fingerprint(load(source.format(3))) == fingerprint(load(source.format(None)))


def test_names_comments_and_layout_do_not_matter(load):
    before = load("K = 2\ndef g(x): return x * K\ndef f(x): return g(x) + g(1)")
    after = load('''
        def objective(x: float) -> float:
            """Says what it does."""
            return (scaled(x)  # a comment
                    + scaled(1))
        def scaled(x):
            return x*FACTOR
        f, FACTOR = objective, 2
    ''')
    assert changed(fingerprint(before), fingerprint(after)) == []


def test_only_the_settings_that_are_read_count_and_none_is_kept_in_clear(load):
    source = "args = argparse.Namespace(env='{}', n_trials={})\ndef g(a): return a.env\ndef f(x): return g(args)"
    first, longer, other = (fingerprint(load(source.format(*a))) for a in [("Hop", 1), ("Hop", 2), ("Ant", 1)])
    assert changed(first, longer) == []
    assert changed(first, other) == ["a.env"]
    assert "Hop" not in json.dumps(first)


def test_a_file_edited_after_import_is_not_mistaken_for_the_running_code(tmp_path):
    path = tmp_path / "script.py"
    path.write_text("def f(x):\n    return x + 1\n")
    running = runpy.run_path(str(path))["f"]
    path.write_text("def f(x):\n    return x - 1\n")
    assert changed(fingerprint(running), fingerprint(runpy.run_path(str(path))["f"])) == ["f"]


@pytest.mark.parametrize("use", ["import own\ndef f(): return own.g()", "def f():\n  from own import g\n  return g()"])
def test_the_users_modules_are_followed_alike_in_every_process(tmp_path, use):
    def run(helper):
        (tmp_path / "own.py").write_text(f"def g(): return 'a' in {helper}")
        printed = subprocess.check_output([sys.executable, "-B", tmp_path / "main.py"])
        return json.loads(printed)

    imports = "import json\nfrom hyperasha.storage.fingerprints import fingerprint"
    (tmp_path / "main.py").write_text(f"{imports}\n{use}\nprint(json.dumps(fingerprint(f)))")
    first = run("{'a', 'b'}")
    assert first == run("{'a',  'b'}  # the same")
    assert changed(first, run("{'c'}")) in (["g"], ["own.py"])


def test_the_digests_are_the_same_on_every_version_of_python(load):
    function = load("""
        @dataclasses.dataclass
        class Model:
            width: int = 3
            def __call__(self, x: float) -> str:
                def inner(y: np.ndarray): return [f"{y:>{self.width}} {z!r}" for z in sorted(SIZES)]
                try:
                    return inner(x) if x else pathlib.Path("a")
                finally:
                    logging.info("done")
        SIZES = {1, 2}
        import abc, contextlib, enum, typing
        class Kind(enum.Enum):
            A = 1
        class Pair(typing.NamedTuple):
            a: int = 1
        class Base(abc.ABC, typing.Generic[typing.AnyStr]):
            @abc.abstractmethod
            def m(self): ...
            @classmethod
            def make(cls): return cls()
        @contextlib.contextmanager
        def opened(): yield collections.Counter(), np.float32(1), functools.reduce
        f = [Model(), Kind, Kind.A, Pair(), Base, opened, np.ones(2), random.random, sorted, np.sin]
    """)
    assert digest(fingerprint(function)) == "f427708803d9"


def test_odd_objects_do_not_raise():
    class Hostile:
        def __getattribute__(self, name):
            raise RuntimeError(name)

    hostile, loop = Hostile(), []
    loop.append(loop)
    assert fingerprint([hostile, loop, lambda: hostile.a.b, np.array(None), sys.stdout, iter([]), type, 10**5000])
    assert changed(fingerprint(lambda: hostile(loop) + 1), fingerprint(lambda: hostile(loop) + 2))


def test_an_object_can_speak_for_itself():
    class Script:
        def __init__(self, text):
            self.text = text

        def _fingerprint(self):
            return {"train.sh": self.text.strip()}

    assert changed(fingerprint(Script("a")), fingerprint(Script("a "))) == []
    assert changed(fingerprint(Script("a")), fingerprint(Script("b"))) == ["train.sh"]


@pytest.mark.parametrize(
    ("name", "first", "same", "other"),
    [
        ("train.py", "import a.b\nx = 1", '"""Doc."""\r\nimport a.b\r\nx=(1)  # one', "import a.b\nx = 2"),
        ("train.sh", "echo 1\n", "# note\r\n\r\necho 1\r\n", "echo 2\n"),
        ("train", "#!/bin/bash -e\necho 1", "#!/bin/bash -e\n  # note\necho 1", "#!/bin/bash -e\necho 2"),
        ("train.R", "x <- 1\n", "x <- 1\r\n", "x <- 2\n"),
        ("broken.py", "def (\n", "def (\r\n", "def [\n"),
    ],
)
def test_files_are_known_by_content(tmp_path, name, first, same, other):
    def of(text):
        (tmp_path / name).write_bytes(text.encode())
        return file_fingerprint(tmp_path / name)

    assert of(first) == of(same)
    assert changed(of(first), of(other)) == [name]


def test_a_script_covers_the_modules_that_it_imports(tmp_path):
    (tmp_path / "nets").mkdir()
    files = {
        "train.py": "import numpy, nets.a",
        "nets/a.py": "from . import b",
        "nets/b.py": "import train",
        "c.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    before = file_fingerprint(tmp_path / "train.py")
    for name in ("nets/b.py", "c.py"):
        (tmp_path / name).write_text("import train\nx = 1")
    assert changed(before, file_fingerprint(tmp_path / "train.py")) == ["b.py"]


def test_a_library_that_was_installed_into_a_folder_on_the_path_is_not_the_users_code(tmp_path, monkeypatch):
    (tmp_path / "lib-1.0.dist-info").mkdir()
    (tmp_path / "lib-1.0.dist-info" / "RECORD").write_text("lib/core.py,sha256=x,1\nsingle.py,sha256=x,1\n")
    monkeypatch.syspath_prepend(tmp_path)
    names = ["lib/core.py", "single.py", "library_of_mine.py", "train.py"]
    assert [is_own(str(tmp_path / name)) for name in names] == [False, False, True, True]
