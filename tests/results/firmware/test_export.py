"""`optenh export`: the JSON, the C header and the test vectors."""

import json
import math
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import soundfile

import optenh
from optenh.config.yaml_io import dump_yaml
from optenh.results.firmware.c_header import create_identifiers, format_value
from optenh.scenes.array_presets import ARRAY_PRESETS
from optenh.study.preset import Preset
from tests.support import FS, ROOT, assert_input_error, run_cli

DEVICE_PRESET = {
    "format": 2,
    "enhancer": "mvdr+se",
    "params": {"se.gain_floor_db": -12.5},
    "mics": ARRAY_PRESETS["respeaker-usb-4"].compute_positions().tolist(),
    "sample_rate": FS,
    "channels": [1, 2, 3, 4],
    "channel_count": 6,
    "look": {"azimuth": -30, "width": 50},
}
HOSTILE_TEXT = '*/ int x; /* ??/\n#error "no" \\\r\t%s é1 \U0001f600 \x7f\u2028 ??= //\\'
STRING_PARAMS = {
    "text */ ??/": HOSTILE_TEXT,
    "long": "ß" * 3000,
    "empty": "",
}
NUMBER_PARAMS = {
    "a-b": 0.1,
    "a_b": -1e-300,
    "A B": 5e-324,
    "a_b_2": -(2**40),
    "增益": 1.7976931348623157e308,
    "\n#": True,
    "9 int": -7,
}
C_FLAGS = ["-std=c99", "-pedantic-errors", "-Wall", "-Wextra", "-Werror"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(preset, output, *arguments):
    Path("best.yaml").write_text(dump_yaml(preset))
    process = run_cli("export", "best.yaml", "-o", output, *arguments)
    assert process.returncode == 0, process.stderr
    return Path(output).read_text()


def run_c_program(statements):
    """Compile `statements` after including `out.h` twice, and return the lines that they print."""
    source = f"""
        #include <stdio.h>
        #include "out.h"
        #include "out.h"
        void print_text(const char *text) {{
            while (*text) printf("%02x", (unsigned char)*text++);
            puts("");
        }}
        void print_number(double value) {{ printf("%a\\n", value); }}
        int main(void) {{ {"".join(statements)} return 0; }}
    """
    Path("main.c").write_text(source)
    subprocess.run(["gcc", *C_FLAGS, "-fsyntax-only", "-x", "c", "out.h"], check=True)
    subprocess.run(["gcc", *C_FLAGS, "main.c", "-o", "main"], check=True)
    return subprocess.run(
        ["./main"], capture_output=True, text=True, check=True
    ).stdout.splitlines()


def test_json_describes_a_stream():
    content = json.loads(export(DEVICE_PRESET, "out.json", "--stream"))

    stream = optenh.Stream(FS, "mvdr+se", DEVICE_PRESET["mics"], DEVICE_PRESET["params"])
    assert content["params"] == stream.params
    assert content["units"]["se.gain_floor_db"] == "dB"
    assert (content["latency_samples"], content["latency_ms"]) == (512, 32)
    assert [(entry["frame_length"], entry["hop"]) for entry in content["framing"]] == [(512, 256)]
    assert content["version"] == version("optenh")
    for key in ("enhancer", "mics", "sample_rate", "channels", "channel_count", "look"):
        assert content[key] == DEVICE_PRESET[key]


def test_json_of_an_offline_result_has_its_frame_lengths_and_no_latency(caplog):
    params = {"wpe.frame_ms": 64, "se.frame_ms": 48}

    content = json.loads(export({"format": 2, "enhancer": "wpe+se", "params": params}, "out.json"))

    framings = [
        (entry["stage"], entry["frame_length"], entry["hop"]) for entry in content["framing"]
    ]
    assert framings == [("wpe", 1024, 256), ("se", 768, 256)]
    assert content["latency_samples"] is None
    assert "--stream" in caplog.text


def test_json_of_a_hearing_aid_loads_as_the_same_enhancer():
    path = ROOT / "tests/data/presets-format-1/hearing-aid.yaml"

    assert run_cli("export", path, "-o", "out.json").returncode == 0

    exported = Preset.load(Path("out.json"))
    original = Preset.load(path)
    for name in ("enhancer", "params", "listener", "low_latency", "binaural"):
        assert getattr(exported, name) == getattr(original, name)
    assert json.loads(Path("out.json").read_text())["latency_ms"] == 10


def test_json_keeps_any_text_and_the_path_of_user_code():
    Path("mine.py").write_text("def gate(signal, fs, **options): return signal")
    Path("out").mkdir()
    params = STRING_PARAMS | NUMBER_PARAMS | {"gains": [1, -2.5]}

    export({"enhancer": "mine.py:gate", "params": params}, "out/a.json")

    preset = Preset.load(Path("out/a.json"))
    assert preset.params == params
    assert preset.enhancer == Preset.load(Path("best.yaml")).enhancer


def test_identifiers_are_distinct_and_keep_natural_names():
    identifiers = create_identifiers(["a-b", "a_b", "a_b_2", "Größe", "增益", "*"])

    assert list(identifiers.values()) == ["A_B", "A_B_3", "A_B_2", "GROE", "UNNAMED", "UNNAMED_2"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([[1, -2.0], [3, 4]], "{{1, (-2.0)}, {3, 4}}"),
        ([[1], [2, 3]], '"[[1], [2, 3]]"'),
        ([1, None], '"[1, null]"'),
        ([], '"[]"'),
        (2**64, '"18446744073709551616"'),
        ("??/", '"\\077\\077/"'),
    ],
)
def test_value_is_an_array_only_if_c_has_its_type(value, expected):
    assert format_value(value) == expected


@pytest.mark.slow
def test_c_program_reads_hostile_names_and_values():
    numbers = NUMBER_PARAMS | {"inf": -math.inf, "nan": math.nan}
    lists = {"gains": [1, -2.5], "modes": ["*/", "b"], "none": None, "table": {"*/": [1]}}
    preset = {
        "enhancer": {"name": "gäte", "function": "mine.py:gate"},
        "params": STRING_PARAMS | numbers | lists,
        "warning": HOSTILE_TEXT,
    }
    header = export(preset, "out.h")
    identifiers = create_identifiers(preset["params"])
    texts = {f"PARAM_{identifiers[name]}": text for name, text in STRING_PARAMS.items()}
    texts |= {f"NAME_{identifier}": name for name, identifier in identifiers.items()}
    texts |= {"WARNING": HOSTILE_TEXT, "ENHANCER": "gäte", "PARAM_TABLE": '{"*/": [1]}'}

    lines = run_c_program(
        [
            "const double gains[] = OPTENH_PARAM_GAINS; const char *modes[] = OPTENH_PARAM_MODES;",
            *(f"print_text(OPTENH_{macro});" for macro in texts),
            "print_text(modes[0]);",
            *(f"print_number(OPTENH_PARAM_{identifiers[name]});" for name in numbers),
            "print_number(gains[OPTENH_LENGTH_GAINS - 1]);",
        ]
    )

    text_count = len(texts) + 1
    assert header.isascii()
    assert [bytes.fromhex(line).decode() for line in lines[:text_count]] == [*texts.values(), "*/"]
    np.testing.assert_equal(list(map(float.fromhex, lines[text_count:])), [*numbers.values(), -2.5])


@pytest.mark.slow
def test_c_program_reads_the_values_of_the_json():
    preset = DEVICE_PRESET | {"enhancer": "mvdr+se+compressor", "listener": {"audiogram": "mild"}}
    content = json.loads(export(preset, "out.json", "--stream"))
    export(preset, "out.h", "--stream", "--prefix", "AID")
    expected = {
        "AID_SAMPLE_RATE_HZ": FS,
        "AID_LATENCY_SAMPLES": content["latency_samples"],
        "AID_HOP_MVDR_SE": 256,
        "AID_LOOK_AZIMUTH_DEG": -30,
        "positions[1][1]": -0.032,
        "channels[3]": 4,
        "left[0]": content["listener"]["audiogram"]["left"][0],
    }
    for name, value in content["params"].items():
        if not isinstance(value, str):
            expected["AID_PARAM_" + name.upper().replace(".", "_")] = value

    lines = run_c_program(
        [
            "static const double positions[AID_MIC_COUNT][3] = AID_MIC_POSITIONS_M;",
            "static const int channels[AID_MIC_COUNT] = AID_CHANNEL_MAP;",
            "static const float left[AID_AUDIOGRAM_COUNT] = AID_AUDIOGRAM_LEFT_DB_HL;",
            *(f"print_number({expression});" for expression in expected),
        ]
    )

    assert list(map(float.fromhex, lines)) == list(expected.values())


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [[], ["--stream"]])
def test_vectors_are_reproduced_from_the_json_alone(arguments):
    content = json.loads(export(DEVICE_PRESET, "out.json", "--vectors", "vectors", *arguments))
    Path("best.yaml").unlink()
    content["params"]["se.gain_floor_db"] += 3
    Path("wrong.json").write_text(json.dumps(content))
    rng = np.random.default_rng(0)

    def compute_relative_error(run, input_path, vector):
        assert run_cli("enhance", run, input_path, "-o", "out.wav").returncode == 0
        error = soundfile.read("out.wav")[0] - soundfile.read(vector["expected"])[0]
        return np.sqrt(np.mean(error**2)) / vector["tolerance"]

    assert len(content["vectors"]) == 3
    for vector in content["vectors"]:
        capture, _ = soundfile.read(vector["input"])
        rounded_capture = capture * (1 + 2e-7 * rng.standard_normal(capture.shape))
        soundfile.write("rounded.wav", rounded_capture, FS, "FLOAT")
        assert capture.shape[1] == 6
        assert compute_relative_error("out.json", vector["input"], vector) == 0
        assert compute_relative_error("vectors/vectors.json", "rounded.wav", vector) < 1
        assert compute_relative_error("wrong.json", vector["input"], vector) > 1


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["-o", "out.txt"], "--format"),
        (["-o", "out.h", "--prefix", "1 */"], "--prefix"),
        (["-o", "mine.h"], "--overwrite"),
        (["-o", "study/result.json", "--overwrite"], "overwrite the input"),
        (["-o", "v/vectors.json", "--vectors", "v"], "--vectors also writes"),
    ],
)
def test_invalid_output_is_rejected(arguments, phrase):
    shutil.copytree(ROOT / "tests/data/format-1", "study")
    Path("mine.h").write_text("")

    assert_input_error(run_cli("export", "study", *arguments), phrase)
    assert sorted(path.name for path in Path().iterdir()) == ["mine.h", "study"]


def test_json_rejects_a_non_finite_number():
    Path("best.yaml").write_text("{enhancer: 'mine.py:gate', params: {floor: -.inf}}")

    assert_input_error(run_cli("export", "best.yaml", "-o", "out.json"), "'floor' is -inf")
