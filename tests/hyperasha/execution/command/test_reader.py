import math
import random

import pytest

from hyperasha import InvalidConfig, UsageError
from hyperasha.cli.commands import reporting
from hyperasha.execution.command.reader import Reader

EPOCH = "epoch {resource}.*loss={value}"


def fed(*chunks, **keys):
    reader = Reader(reporting(keys))
    for chunk in chunks:
        reader.feed(chunk if isinstance(chunk, bytes) else chunk.encode())
    return reader


def read(*chunks, **keys):
    reader = fed(*chunks, **keys)
    reader.finish(succeeded=True)
    return list(reader.readings)


def curve(*chunks, **keys):
    return [reading[:2] for reading in read(*chunks, **keys)]


@pytest.mark.parametrize(
    ("output", "keys", "expected"),
    [
        (b"hyperasha: resource=3 value=1e-3", {}, [(3, 0.001)]),
        (b"INFO:root:hyperasha: value=-.5 resource=1e3\r\n", {}, [(1000, -0.5)]),
        (b"hyperasha: resource=  1 value=  1.0D-03\n", {}, [(1, 0.001)]),
        (b"hyperasha: resource=1 value=[1, 2.5]\n", {}, [(1, [1, 2.5])]),
        (b"hyperasha: value=5\nhyperasha: value=4\n", {"resource_step": 10}, [(10, 5), (20, 4)]),
        (b"+ echo 'hyperasha: value=5'\nhyperasha: value=5\n", {}, [(1, 5)]),
        (b"hyperasha: run folder 'x'\n", {}, []),
        (b"\xff\xfe\x00 \x1b[1;32mepoch 2\x1b[0m loss=\x1b[31m0.5\x1b[0m\n", {"pattern": EPOCH}, [(2, 0.5)]),
        (b"epoch 0 loss=2\nepoch 1 loss=1.\n", {"pattern": EPOCH, "resource_offset": 1}, [(1, 2), (2, 1)]),
        (b"\repoch 1 10% loss=9\repoch 1 100% loss=3\n", {"pattern": EPOCH}, [(1, 3)]),
        (b"epoch 1 loss=9\x08\x08\x08epoch 1 loss=3\repoch 2 loss=2\r", {"pattern": EPOCH}, [(1, 3), (2, 2)]),
        (b"\rloss=9\rloss=3\n\rloss=8\rloss=2\n", {"pattern": "loss={value}"}, [(1, 3), (2, 2)]),
        (b"loss: 7\nEpoch 4/9\n - loss: 0.3\n", {"pattern": "Epoch {resource}/|loss: {value}"}, [(4, 0.3)]),
        (b"epoch 10,000 loss=3, lr=1\n", {"pattern": EPOCH}, [(10_000, 3)]),
        (b"1,250.5\n2,125\n", {"pattern": "^{resource},{value}"}, [(1, 250.5), (2, 125)]),
        (b"step 120 reward -1.5e-3\n", {"pattern": ".*{resource} reward.*{value}"}, [(120, -0.0015)]),
        (b"at 2: 0.5\n", {"pattern": r"at (?<resource>\d{1,3}): (?P<value>\S+)"}, [(2, 0.5)]),
        (b"epoch 1 loss=information\n", {"pattern": EPOCH}, []),
    ],
)
def test_reports_are_found_in_what_scripts_print(output, keys, expected):
    assert curve(output, **keys) == expected


@pytest.mark.parametrize("word", ["nan", "-nan", "NaN", "inf", "-Infinity", "None", "null", "NA", "1e999"])
def test_words_for_no_number_are_reported_as_non_finite(word):
    for reading in read(f"hyperasha: value={word}".encode()) + read(f"epoch 1 loss={word}".encode(), pattern=EPOCH):
        assert not math.isfinite(reading.value)
    assert len(read(f"epoch 1 loss={word}".encode(), pattern=EPOCH)) == 1


@pytest.mark.parametrize(
    ("output", "keys"),
    [
        (b"hyperasha: resource=1 value=", {}),
        (b"hyperasha: resource=1 value=0,25", {}),
        (b"hyperasha: resource=-1 value=1", {}),
        (b"hyperasha: value=1", {"resume": True}),
        (b"epoch 1 loss=0,25", {"pattern": EPOCH}),
        (b"epoch 1 loss=1,234.5", {"pattern": EPOCH}),
        (b"epoch 10k loss=1", {"pattern": EPOCH}),
        (b"epoch 10 000 loss=1", {"pattern": EPOCH}),
        (b"epoch 1.000.000 loss=1", {"pattern": EPOCH}),
        (b"epoch 14,105.591 loss=1", {"pattern": EPOCH}),
        (b"epoch 1 loss=1.5M", {"pattern": EPOCH}),
        (b"epoch 1 loss=-1.#IND", {"pattern": EPOCH}),
        (b"epoch 1 loss=2.5*10^-3", {"pattern": EPOCH}),
        (b"loss=1,234.5, acc=1", {"pattern": "loss={value}, acc"}),
        (b"step 10,000 reward 1", {"pattern": ".*{resource} reward {value}"}),
        (b"loss=1.5e-3", {"pattern": r"loss=(?P<value>[\d.]+)"}),
        (b"reward -3", {"pattern": r"reward.*?(?P<value>[\d.]+)"}),
        (b"loss=abc", {"pattern": r"loss=(?P<value>\S+)"}),
    ],
)
def test_a_report_that_could_be_misread_is_an_error_that_quotes_it(output, keys):
    [error] = read(output, **keys)
    assert isinstance(error, ValueError)
    assert output.decode() in str(error)


def test_further_fields_are_metrics_and_a_line_can_reject_the_configuration():
    report, rejection = read(b"hyperasha: value=1 val/acc=0.5 phase=warm\nhyperasha: invalid too wide\n")
    assert report.metrics == {"val/acc": 0.5, "phase": "warm"}
    assert (type(rejection), str(rejection)) == (InvalidConfig, "too wide")


def test_where_output_is_cut_into_chunks_changes_nothing():
    rng = random.Random(0)
    values = [rng.uniform(-1, 1) * 10 ** rng.randint(-9, 9) for _ in range(30)]
    lines = (f"\repoch {i} █ loss=9\x1b[G\x1b[32mepoch {i} loss={v}\x1b[0m\r\n" for i, v in enumerate(values))
    output = "".join(lines).encode()
    for _ in range(50):
        cuts = [0, *sorted(rng.sample(range(1, len(output)), rng.randint(1, 900))), len(output)]
        chunks = [output[a:b] for a, b in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
        assert curve(*chunks, pattern=EPOCH) == list(enumerate(values))


def test_a_report_is_found_at_the_end_of_an_endless_line():
    assert curve(*[b"." * 2**16] * 100, b"hyperasha: value=2\n") == [(1, 2)]


@pytest.mark.parametrize(
    ("line", "pattern", "expected"),
    [
        ("14,105.591,0.3", "^{resource},{value}", (14, 105.591)),
        ("14,105.591,0.3", "^{resource},[^,]*,{value}", (14, 0.3)),
        ("14,105.591,0.3", "^{resource}.*,{value}$", (14, 0.3)),
        ("14,105,200", "^{resource},{value}", (14, 105)),
        ("14,105,200,7", "^{resource},{value},", (14, 105)),
        ("14,105,200,7", "^{resource},.*,{value}", (14, 7)),
        ("14,105,nan,3", "^{resource},.*,{value}", (14, 3)),
        ("step 10,000, lr 1, loss=3", "step {resource},.*loss={value}", (10_000, 3)),
        ("epoch 1_000 loss=\u22121_250.5", EPOCH, (1000, -1250.5)),
        ("epoch 10k loss=93%", "epoch {resource}k loss={value}", (10, 93)),
        ("epoch   3 loss   0.25.", "epoch {resource} loss {value}", (3, 0.25)),
        ("|3   |\t0.25  |", r"\|{resource}\|{value}\|", (3, 0.25)),
        ("  3 012.5", "{resource} {value}", (3, 12.5)),
        ("epoch 3 loss=[86.]", EPOCH, (3, 86)),
        ("epoch 3 loss=[86.]", r"epoch {resource} loss=\[{value}\]", (3, 86)),
        ("epoch 3 loss=[ 86. -90.]", EPOCH, (3, [86, -90])),
        ("epoch 3 loss=np.float64(0.5) ok", EPOCH + " ok", (3, 0.5)),
        ("epoch 3 loss=tensor([0.5], device='cuda:0')", EPOCH, (3, 0.5)),
        ("epoch-3 loss=0.5", r"(?x) epoch-{resource} \s loss = {value}", (3, 0.5)),
    ],
)
def test_a_number_is_read_whole_however_it_is_spelt_and_padded(line, pattern, expected):
    assert curve(line, pattern=pattern) == [expected]


def tqdm(label, postfix=""):
    return f"\r{label}:  50%|██  | 1/2 [00:01<00:01,  8.02it/s{postfix}]"


def lightning(epoch):
    stale = f", val_loss={11 - epoch}" if epoch else ""
    validation = ("\n" + tqdm("Validation") + "\x1b[A") * 3
    return tqdm(f"Epoch {epoch}", stale) * 2 + validation + tqdm(f"Epoch {epoch}", f", val_loss={10 - epoch}")


def lightning_rich(epoch):
    def bar(done):
        return f"\x1b[2KEpoch {epoch}/2 \x1b[35m━━━\x1b[0m {done}/2 0:00:01 val_loss: {11 - epoch}"

    last = "\x1b[2KEpoch 2/2 ━━━ 2/2 0:00:01 val_loss: 8\n" if epoch == 2 else ""
    return f"\r{bar(0)}\r{bar(2)}\nValidation ━━ 1/2\r\x1b[2K\x1b[1A{last}"


def keras(epoch):
    return f"Epoch {epoch}/2\n\r1/2 - loss: 0.125" + "\b" * 17 + f"\r2/2 - loss: 1 - val_loss: {10 - epoch}\n"


@pytest.mark.parametrize(
    ("draw", "pattern"),
    [
        (lightning, "Epoch {resource}.*val_loss={value}"),
        (lightning_rich, "Epoch {resource}.*val_loss: {value}"),
        (keras, "Epoch {resource}/|loss: {value}"),
        (lambda e: tqdm("epoch 0", ", loss=99") + f"epoch {e} loss={10 - e}\n", "^" + EPOCH + "$"),
        (lambda e: f"\repoch {e} loss=0.125\repoch {e} loss={10 - e}", EPOCH),
        (lambda e: f"epoch {e} loss=99\b\b{10 - e:02}\n", EPOCH),
        (lambda e: f"\x1b[H\x1b[2Jepoch {e}\n\x1b[?1;2Aloss={10 - e}\x1b]0;torn\n", "epoch {resource}|loss={value}"),
        (lambda e: f"| reward | {10 - e}  |\n| steps  | {e} |\n", r"reward \| {value}|steps \| {resource}"),
    ],
)
def test_each_epoch_gets_its_own_last_value_from_bars_and_tables(draw, pattern):
    output = "".join(map(draw, range(3))).encode()
    assert curve(output, pattern=pattern) == [(0, 10), (1, 9), (2, 8)]
    assert curve(*(bytes([byte]) for byte in output), pattern=pattern) == [(0, 10), (1, 9), (2, 8)]


def test_a_bar_counts_once_it_is_left_behind_and_never_if_it_is_cut_off():
    pattern, bar = "Epoch {resource}.*val_loss={value}", tqdm("Epoch 1", ", val_loss=3")
    assert len(fed(bar, "\n", tqdm("Epoch 2") * 3, pattern=pattern).readings) == 1
    for output, count in (bar + "\n", 1), (bar + "a warning\n", 0), (bar + "\n" + tqdm("Validation") + "\x1b[A", 0):
        reader = fed(output, pattern=pattern)
        reader.wait(60)
        reader.finish(succeeded=False)
        assert len(reader.readings) == count


def test_a_counted_bar_counts_once_although_prints_push_it_down():
    epoch = tqdm("a", ", loss=9") + "saving\n" + tqdm("a", ", loss=3") + "\n"
    assert curve(epoch * 2, pattern="loss={value}") == [(1, 3), (2, 3)]


@pytest.mark.parametrize(
    "lines",
    [
        ["epoch {e} batch 1 loss=99", "epoch {e} batch 2 loss={v}"],
        ["epoch {e} val loss={v}", "epoch {e} test loss=99", "best epoch 1 loss=9"],
        ["epoch {e} loss={v}", "epoch {e} loss={v}"],
    ],
)
def test_of_several_lines_for_an_epoch_the_last_with_the_first_wording_counts(lines):
    output = [line.format(e=e, v=10 - e) + "\n" for e in (1, 2, 3) for line in lines]
    assert curve(*output, pattern=EPOCH) == [(1, 9), (2, 8), (3, 7)]


@pytest.mark.parametrize(
    ("output", "keys", "message"),
    [
        ("hyperasha: resource=2 value=1\nhyperasha: resource=1 value=1\n", {}, "can't go down"),
        ("".join(f"{env} epoch {e} loss=1\n" for env in "ab" for e in (1, 2, 3)), {"pattern": EPOCH}, "can't go down"),
        ("sanity epoch 1 loss=9\nepoch 1 loss=2\nepoch 2 loss=1\n", {"pattern": EPOCH}, "several kinds of lines"),
    ],
)
def test_output_that_is_ambiguous_as_a_whole_is_a_usage_error(output, keys, message):
    with pytest.raises(UsageError, match=message):
        read(output, **keys)
