"""msprof's exports. The files here are made up, in the forms that its releases write."""

import csv
import io
import json

import pytest

from ascendsim import UsageError, load_device, models
from ascendsim._cli import run as run_commands
from ascendsim._cli import validation as commands
from ascendsim._validation.msprof import profile
from ascendsim._validation.msprof.board import board_of
from ascendsim._validation.msprof.export import export_header, read_operators
from ascendsim._validation.msprof.operators import problem_of
from ascendsim._validation.msprof.tensors import Unknown, tensors_of
from ascendsim._validation.sheet import Sheet

TITLES = (
    "Name,Type,Accelerator Core,Duration(us),Block Dim,Input Shapes,Input Data Types,Output Shapes,Output Data Types,"
    "aicore_time(us),aic_total_cycles,aic_mac_ratio,aic_mte2_ratio,aiv_time(us),aiv_total_cycles,aiv_mte2_ratio"
)
BF16 = "DT_BF16;DT_BF16"


def product(time_us):
    """10 us on each of 24 cores, at 1500 MHz."""
    tensors = '"512,256;768,256"', BF16, '"512,768"', "DT_BF16"
    return [
        "aclnnMm_MatMulCommon_MatMulV2",
        "MatMulV2",
        "AI_CORE",
        time_us,
        24,
        *tensors,
        10,
        360000,
        0.25,
        0.5,
        0,
        0,
        0,
    ]


def vector(kind, time_us, inputs='"64,128;64,128"', blocks=2):
    return [kind, kind, "AI_VECTOR_CORE", time_us, blocks, inputs, BF16, '"64,128"', "DT_BF16", *[0] * 4, 2, 6000, 0.75]


ROWS = [
    product(12.5),
    vector("Add", 3),
    product(40),
    product(11.5),
    vector("Cos", 70, '"64,128"'),
    ["hcom_allReduce__1_0", "hcom_allReduce_", "HCCL", 900, 0, *["N/A"] * 11],
]


def text_of(rows=ROWS, titles=TITLES, delimiter=","):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows([titles.split(","), *rows])
    return stream.getvalue()


@pytest.fixture
def export(tmp_path):
    def write(text=None):
        (tmp_path / "export.csv").write_text(text or text_of(), "utf-8", newline="")
        return tmp_path / "export.csv"

    return write


def operators(path):
    return read_operators(sheet := Sheet(path), export_header(sheet))


def validated(path, capsys, device="a2", **options):
    commands.validate(path, device=device, jobs=1, as_json=True, **options)
    return json.loads(capsys.readouterr().out)


OP_SUMMARY = (
    TITLES.replace(
        "Name,Type,Accelerator Core,Duration(us),Block Dim", "Op Name,OP Type,Task Type,Task Duration(μs),Block Num"
    )
).replace("mac_ratio", "cube_ratio")
FORMS = {
    "kernel_details": text_of(),
    "op_summary": text_of(titles=OP_SUMMARY),
    "milliseconds": text_of([[*r[:3], r[3] / 1000, *r[4:]] for r in ROWS], TITLES.replace("n(us)", "n(ms)")),
    "other order": text_of([r[::-1] for r in ROWS], ",".join(TITLES.split(",")[::-1])),
    "decimal commas": text_of(delimiter=";").replace(".", ","),
    "a row of totals": text_of([*ROWS, ["Total", "", "", 1037]]),
    "colour codes and letter case": text_of().replace(",Add,", ",\x1b[32mAdd\x1b[0m,").replace("DT_BF16", "dt_bf16", 1),
    "joined files": text_of(ROWS[:2]) + text_of(ROWS[2:]),
    "tabs after times and a comma after lines": text_of([[*r[:3], f"{r[3]}\t", *r[4:], ""] for r in ROWS]),
    "no types": text_of([[r[0], "N/A", *r[2:]] for r in ROWS[:5]] + ROWS[5:]),
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_operators(export, text):
    found = operators(export(text))
    assert [(it.id, len(it.times_us), it.measured_us, it.ratios) for it in found] == [
        ("MatMulV2#1", 3, pytest.approx(12.5), {"mac": 0.25, "mte2": 0.5}),
        ("Add#1", 1, 3, {"mte2": 0.75}),
        ("Cos#1", 1, 70, {"mte2": 0.75}),
        ("hcom_allReduce_#1", 1, 900, {}),
    ]
    assert board_of(found) == (24, 1500)


def test_blocks_that_run_in_turns_or_leave_cores_idle_do_not_count_the_cores(export):
    in_two_turns = [*vector("Own", 9, blocks=64)[:-3], 4, 64 * 2 * 1500, 0.5]
    assert board_of(operators(export(text_of([product(12), in_two_turns])))) == (24, 1500)
    assert board_of(operators(export(text_of([vector("Add", 3)])))) == (None, 1500)


def test_operators_are_predicted_once_and_ranked_by_what_they_could_win(export, capsys, monkeypatch):
    runs, predict_all = [], profile.predict_all
    monkeypatch.setattr(profile, "predict_all", lambda given, *rest: runs.extend(given) or predict_all(given, *rest))
    document = validated(export(text_of([*ROWS, vector("Add", 4, '"64,1,128;64,1,128"')])), capsys)
    assert len(runs) == 2
    first, *_, last = document["rows"]
    assert first["keys"] == "matmul M=512 N=768 K=256 dtype=bf16 b_layout=nk implementation=vendor"
    assert last["keys"].endswith("cube_cores=1")
    board = load_device("a2", cube_cores=24, clock_mhz=1500)
    alone = models.matmul.MODEL.evaluate(dict(w.split("=") for w in first["keys"].split()[1:]), board, "estimate")
    assert first["predicted_us"] == pytest.approx(alone.result.time_us)
    assert first["low_us"] <= first["predicted_us"] <= first["high_us"]
    floor_us = 512 * 768 * 256 / (24 * 4096 * 1500)
    assert (first["floor_us"], first["to_win_us"]) == pytest.approx((floor_us, 64 - 3 * floor_us))
    assert [kind["type"] for kind in document["ranking"]] == ["Cos", "MatMulV2", "Add", "hcom_allReduce_"]
    assert [row["reason"] for row in document["skipped"]] == [
        "no model stands for it",
        "it ran on HCCL, not on the AI cores",
    ]


def test_no_kernel_of_an_export_counts_as_a_known_schedule(export, capsys):
    document = validated(export(text_of([product(20), vector("add_custom", 4)])), capsys)
    assert [row["kind"] for row in document["rows"]] == ["library", "library"]


def test_an_export_with_nothing_to_predict_is_still_listed(export, capsys, tmp_path):
    commands.validate(export(text_of([vector("[bold]Cos$x$", 70)])), device="351x", jobs=1, out=tmp_path / "out")
    assert "[bold]Cos$x$#1" in capsys.readouterr().out
    assert json.loads((tmp_path / "out/validation.json").read_text())["rows"] == []


def test_a_chip_of_another_architecture_keeps_its_own_cores(export, capsys):
    document = validated(export(), capsys, device="351x", ids=["cos*"])
    assert document["device"]["cube_cores"] == load_device("351x").cube_cores
    assert "24 cores at 1500 MHz, which no 351x chip has" in document["notes"][0]


def test_calibrate_takes_the_cores_and_clock_and_fits_nothing(export, tmp_path, capsys):
    commands.calibrate(export(), "a2", tmp_path / "board.toml", ids=["add*"], jobs=1)
    assert "No hardware value is fitted" in capsys.readouterr().out
    written, expected = load_device(tmp_path / "board.toml"), load_device("a2", cube_cores=24, clock_mhz=1500)
    labels = {"name", "provenance", "changes"}
    assert written.model_dump(exclude=labels) == expected.model_dump(exclude=labels)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (text_of(), {"device": None}, r"does not name its chip.* 24 cores at 1500 MHz.*910B1, 910B2"),
        (text_of(), {"models": ["mine.py"]}, "no keys for --model"),
        (text_of([product("soon")]), {}, r"line 2: the duration 'soon' is not a number"),
        (text_of([product(1e300)]), {}, r"line 2: the duration .* is impossible"),
        (text_of([product("N/A")]), {}, "no launch with a duration"),
        ("Op Name,Op Type,Task Duration(us),Block Dim,\nadd,vector,3.5,8,\n", {}, "msprof export with no column Input"),
        ("Device_id,OP Type,Core Type,Count,Total Time(us)\n0,Add,AI_CORE,3,9\n", {}, "msprof file, but not a list"),
    ],
    ids=range(7),
)
def test_a_refusal_names_its_cause(export, text, options, message):
    with pytest.raises(UsageError, match=message):
        commands.validate(export(text), **{"device": "a2"} | options)


def test_report_points_to_validate(export):
    with pytest.raises(UsageError, match=r"is an msprof export, not a saved run\. Use: ascendsim validate"):
        run_commands.report(export())
    with pytest.raises(UsageError, match="is a table of measurements"):
        run_commands.report(export("family,shape,time_us,Block Dim,Name\nadd,rows=1 cols=1,2,1,x\n"))


def described(kind, inputs, outputs):
    """A tensor is written as its shape, and then any type or format that is not FLOAT16 and ND."""

    def tensors(text):
        parts = [(*words, *("", "FLOAT16", "ND")[len(words) :]) for words in map(str.split, text.split(";"))]
        return tensors_of(*(";".join(column) for column in zip(*parts, strict=True)))

    return problem_of(kind, tensors(inputs), tensors(outputs))


MASK = "2048,2048 BOOL"
OPERATORS = [
    ("MatMul", "64,32;32,128", "64,128", "matmul M=64 N=128 K=32 b_layout=kn", ""),
    ("MatMulV3", "64,32;32,32;32", "64,32", "matmul M=64 N=32 K=32 b_layout=nk", "either way"),
    ("MatMulV2", "512,64;512,128", "64,128 FLOAT", "matmul M=64 N=128 K=512 b_layout=kn out=fp32", "transposed A"),
    ("MatMulV2", "8,500;32,4,16,16 FLOAT16 FRACTAL_NZ", "8,60", "matmul M=8 N=60 K=500 b_layout=nz", ""),
    ("MatMulV2", "64,32;128,32", "", "matmul M=64 N=128 K=32 b_layout=nk", ""),
    ("BatchMatMulV2", "2,3,64,32;2,3,32,16", "2,3,64,16", "matmul M=64 N=16 K=32 batch=6 b_layout=kn", ""),
    ("BatchMatMul", "4,64,32;32,16", "4,64,16", "matmul M=256 N=16 K=32 b_layout=kn", ""),
    ("GroupedMatmul", "64,32;8,32,16", "64,16", "matmul M=8 N=16 K=32 batch=8 b_layout=kn", "8 groups"),
    ("QuantBatchMatmulV3", "64,32 INT8;32,16 INT8;16 FLOAT;;;64 FLOAT", "64,16 DT_BF16",
     "matmul M=64 N=16 K=32 b_layout=kn out=bf16 scales=token", ""),
    ("FlashAttentionScore", f"256,2,512;256,2,128;256,2,128;;;;{MASK}", "2,8,256,8 FLOAT",
     "attention B=2 H=8 Hkv=2 Sq=256 Skv=256 D=64 causal=1 layout=BSND", "a causal mask"),
    ("FlashAttentionScore", "2,256,8,192;2,256,8,192;2,256,8,128", "2,8,256,8 FLOAT",
     "attention B=2 H=8 Hkv=8 Sq=256 Skv=256 D=192 Dv=128 causal=0 layout=BSND", "no mask"),
    ("FlashAttentionScore", f"900,8,128;900,8,128;900,8,128;{MASK};3 INT64;3 INT64", "900,8,8 FLOAT",
     "attention B=3 H=8 Hkv=8 Sq=300 Skv=300 D=128 causal=1 layout=TND", "3 sequences of equal length"),
    ("FlashAttentionScoreGrad", f"256,1,512;256,1,256;256,1,256;256,1,512;;{MASK};1,4,256,8 FLOAT", "256,1,512",
     "attention_backward B=1 H=4 Hkv=2 Sq=256 Skv=256 D=128 causal=1 layout=SBH", "a causal mask"),
    ("PromptFlashAttention", "1,8,128,64;1,8,128,64;1,8,128,64", "1,8,128,64",
     "attention B=1 H=8 Hkv=8 Sq=128 Skv=128 D=64 causal=0 layout=BNSD", "the layout BNSD"),
    ("IncreFlashAttention", "4,1,4096;4,900,1024 INT8;4,900,1024 INT8", "4,1,4096",
     "attention B=4 H=32 Hkv=8 Sq=1 Skv=900 D=128 layout=BSND kv_dtype=int8", "heads of 128"),
    ("IncreFlashAttention", "4,32,1,128;4,8,900,128;4,8,900,128;;4,1,1,900 BOOL", "4,32,1,128",
     "attention B=4 H=32 Hkv=8 Sq=1 Skv=900 D=128 layout=BNSD", ""),
    ("FusedInferAttentionScore", "4,32,128;99,128,1024;99,128,1024;;4 INT64;4,6 INT32", "4,32,128",
     "attention B=4 H=32 Hkv=8 Sq=1 Skv=768 D=128 page=128 layout=TND", "768 keys"),
    ("PagedAttentionMaskNdKernel", "4,32,128;99,128,8,128;99,128,8,128;4,6 INT32", "4,32,128",
     "attention B=4 H=32 Hkv=8 Sq=1 Skv=768 D=128 page=128 layout=TND", "768 keys"),
    ("FusedInferAttentionScore", "2,16,1,512;99,1,128,512;99,1,128,512;2,6 INT32;2,16,1,64;99,1,128,64", "2,16,1,512",
     "mla B=2 H=16 Sq=1 Skv=768 D=512 page=128 Dr=64 layout=BNSD", "768 keys"),
    ("RmsNorm", "8,4,16,64;16,64", "8,4,16,64", "rms_norm rows=32 cols=1024", ""),
    ("SoftmaxV2", "8,4,100", "8,4,100", "softmax rows=32 cols=100", "last axis"),
    ("softmax_kernel", "8,100", "8,100", "softmax rows=8 cols=100", "from its name"),
    ("SwiGlu", "8,4,64", "8,4,32", "swiglu rows=32 cols=64", ""),
    ("ApplyRotaryPosEmb", "1,9,32,64;1,9,8,64;1,9,1,64;1,9,1,64", "1,9,32,64", "rope rows=9 H=40 D=64", "halves"),
    ("Mul", "8,64;8,64", "8,64", "elementwise rows=8 cols=64", "what an add does"),
]  # fmt: skip


@pytest.mark.parametrize(("kind", "inputs", "outputs", "keys", "assumed"), OPERATORS, ids=[o[0] for o in OPERATORS])
def test_shapes_give_a_models_keys(kind, inputs, outputs, keys, assumed):
    problem = described(kind, inputs, outputs)
    assert " ".join([problem.family, *(f"{k}={v}" for k, v in (problem.shape | problem.schedule).items())]) == keys
    assert assumed in " ".join(problem.assumed) and bool(assumed) == bool(problem.assumed)


@pytest.mark.parametrize(
    ("kind", "inputs", "reason"),
    [
        ("Add", "8,64;64", "two inputs of one size"),
        ("LogSoftmaxV2", "8,64", "no model"),
        ("AddRmsNorm", "8,64;8,64;64", "no model"),
        ("MatMul", "8,-1;4,64", "not a list of sizes"),
        ("MatMul", "8,5;4,64", "not those of a product"),
        ("MatMul", "8,0;0,64", "empty"),
    ],
)
def test_what_no_model_fits_is_not_forced_on_one(kind, inputs, reason):
    with pytest.raises(Unknown, match=reason):
        described(kind, inputs, "8,64")
