"""Loading, resolving and serialising study files."""

import pytest
from hypothesis import example, given, seed
from hypothesis import strategies as st

from optenh import InputError
from optenh.config.yaml_io import dump_yaml
from optenh.study.config import ParsedStudyConfig, StudyConfig, load_study_config
from optenh.study.provenance import Provenance
from optenh.study.resume import save_study_config
from tests.support import ROOT, SMALL_STUDY

MINIMAL_STUDY = "enhancer: mvdr+se\nobjective: pesq\n"
# Each alias repeats the previous one 9 times.
ALIAS_EXPLOSION = "a0: &a0 [x]\n" + "".join(
    f"a{level + 1}: &a{level + 1} [{f'*a{level},' * 9}]\n" for level in range(12)
)


@pytest.fixture
def load_text(tmp_path):
    """Return a function that saves text as `room.yaml` and loads it as a study."""

    def load_text(text, *overrides, encoding="utf-8"):
        (tmp_path / "room.yaml").write_text(text, encoding)
        return load_study_config(tmp_path / "room.yaml", overrides)

    return load_text


def test_minimal_study_gets_default_values(load_text):
    study = load_text(MINIMAL_STUDY)

    assert study.name == "room"
    assert study.to_dict()["guards"] == ["stoi"]
    assert study.trials == 100
    assert study.scenes.array.compute_positions().shape == (8, 3)


def test_only_the_resolved_config_has_automatic_guards_and_a_complete_search_space():
    content = {"enhancer": "se", "objective": "srmr_norm"}

    parsed = ParsedStudyConfig.model_validate(content)
    resolved = StudyConfig(**content)

    assert parsed.guards == []
    assert parsed.search == {}
    assert [guard.name for guard in resolved.guards] == ["pesq", "stoi"]
    assert resolved.search.keys() == resolved.enhancers["se"].parameters.keys()


@pytest.mark.parametrize(
    ("lines", "expected_guards"),
    [
        ("objective: SRMRnorm", ["pesq", "stoi"]),
        ("objective: srmr_norm\nguards: None", []),
        ("objective: srmr_norm\nguards:", ["pesq", "stoi"]),
        ("objective: stoi\nguards: stoi, estoi", ["estoi"]),
        ("objective: stoi\nscenes: {sample_rate: 8000}", ["pesq_nb"]),
    ],
)
def test_guards_are_resolved(load_text, lines, expected_guards):
    assert load_text(f"enhancer: se\n{lines}").to_dict()["guards"] == expected_guards


def test_function_shorthand_is_relative_to_the_study_file(load_text, tmp_path):
    study = load_text("enhancer: a.py:f\nobjective: stoi, b.py:g\ntrials: 1")

    assert study.enhancer[0].function == f"{tmp_path / 'a.py'}:f"
    assert study.objective[1].function == f"{tmp_path / 'b.py'}:g"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_letter_case_whitespace_and_encoding_are_ignored(load_text, encoding):
    text = "# Title\n\nEnhancer: MVDR + SE\r\nOBJECTIVE: PESQ \nsearch:\n  mvdr.loading: 1e-3"

    expected = load_text(MINIMAL_STUDY + "search: {mvdr.loading: 0.001}")

    assert load_text(text, encoding=encoding) == expected
    assert load_text(text.replace("1e-3", "'0.001'")) == expected


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("trails: 5", "line 3: trails: unknown key 'trails'; did you mean 'trials'"),
        ("scenes:\n  array:\n    mic: 4", "line 5: scenes.array.mic: .*did you mean 'mics'"),
        ("trials: many", "line 3: trials: .*integer.* 'many'"),
        ("trials: 0", "line 3: trials: .*greater than or equal to 1"),
        ("seed: 1\nseed: 2", "line 4: .*duplicate key"),
        ("scenes:\n\ttune: 4", "line 4: .*tab"),
        ("guards: [stio]", "line 3: guards.0: .*did you mean 'stoi'"),
        ("name: ../elsewhere", "line 3: name: '../elsewhere' is not a valid directory name"),
        ("scenes: {tune: 1000000000}", "scenes.tune: .*less than or equal to 2000"),
        ("scenes: {tune: 2}", "2 scenes .* 4 conditions"),
        ("scenes: {array: {mics: 1}}", r"line 3: scenes.array: mvdr\+se needs at least 2 .*got 1"),
        ("scenes: {array: {diameter: 20}}", "line 3: scenes.array: .*metres"),
        ("scenes: {sample_rate: 8000}", "line 2: objective: .*pesq_nb"),
        ("scenes: missing.yaml", "line 3: scenes: .* read .*missing.yaml"),
        ("scenes:\n  conditions:\n  - {t60: 500, distance: 1}", "line 5: .*t60: .*seconds"),
        ("scenes:\n  conditions:\n  - {t60: 0.5}", "line 5: .*distance: this key is required"),
        ("search:\n  gain_floor_db: -9", "line 4: .*did you mean 'se.gain_floor_db'"),
        ("search:\n  se.mu: {low: 1, high: 0.5}", "line 4: search.se.mu: low .* high"),
        ("search:\n  se.mu: [0.3, 1]", "line 4: search.se.mu: .*{low: "),
        ("search:\n  se.mu: 9", "line 4: .*from 0.2 to 1.5"),
        ("search:\n  se.dd_alpha: {low: 0.8}", "line 4: search.se.dd_alpha: .*se.snr_method is dd"),
        ("search_others: false", r"all parameters of mvdr\+se are fixed"),
        ("search: " + "[" * 5000, "30 levels"),
        ("search: &a [*a]", "30 levels"),
        (ALIAS_EXPLOSION, "100,000 values"),
        ("# " + "x" * 200_000, "200 kB"),
        ("seed: !!python/object/apply:os.getpid []", "valid YAML"),
        ("format: 3", "upgrade optenh"),
    ],
    ids=lambda text: text[:40],
)
def test_invalid_study_error_names_line_and_key(load_text, lines, message):
    with pytest.raises(InputError, match=message):
        load_text(MINIMAL_STUDY + lines)


@pytest.mark.parametrize("text", ["", "# nothing", "- a list", "just text"])
def test_file_without_a_mapping_is_rejected(load_text, text):
    with pytest.raises(InputError, match="is not a study"):
        load_text(text)


def test_paths_are_relative_to_the_file_that_contains_them(load_text, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "scenes.yaml").write_text("speech: talkers\narray: array.yml")
    (tmp_path / "parts" / "array.yml").write_text("mics: 2")

    study = load_text(MINIMAL_STUDY + "scenes: parts/scenes.yaml", "scenes.array.diameter=0.1")

    assert study.scenes.speech == str(tmp_path / "parts" / "talkers")
    assert study.scenes.array.compute_positions().tolist() == [[0.05, 0, 0], [-0.05, 0, 0]]


def test_overrides_set_nested_keys_and_list_items(load_text):
    text = MINIMAL_STUDY + "Trials: 3\nscenes: {conditions: [{t60: 0.4, distance: 1}]}"

    study = load_text(text, "trials=7", "search.se.mu.high=1", "scenes.conditions.0.snr=[0, 5]")

    assert study.trials == 7
    assert study.get_search_space("mvdr+se").searched_parameters["se.mu"].range_text == "0.2 to 1"
    assert study.scenes.conditions[0].snr == (0, 5)


def test_invalid_override_error_quotes_the_override(load_text):
    with pytest.raises(InputError, match="--set trails: trails: unknown key"):
        load_text(MINIMAL_STUDY, "trails=7")


def test_fixed_value_replaces_the_default_and_is_not_searched(load_text):
    study = load_text(MINIMAL_STUDY + "search: {mvdr.loading: 0.2, se.snr_method: dd}")

    space = study.get_search_space("mvdr+se")

    assert space.default_params["mvdr.loading"] == 0.2
    assert {"mvdr.loading", "se.tcs_fine"}.isdisjoint(space.searched_parameters)
    assert "se.dd_alpha" in space.searched_parameters


@pytest.mark.parametrize("source", [SMALL_STUDY, *sorted((ROOT / "studies").glob("*.yaml"))])
def test_shipped_study_survives_dump_and_load(load_text, source):
    content = load_study_config(source).to_dict()

    assert load_text(dump_yaml(content)).to_dict() == content


MEASURE_LISTS = st.lists(
    st.sampled_from(["pesq", "stoi", "si_sdr", "srmr_norm", "llr"]),
    min_size=1,
    max_size=3,
    unique=True,
)
CONDITIONS = st.fixed_dictionaries(
    {"t60": st.floats(0.2, 1.0), "distance": st.floats(0.5, 2.0)},
    optional={"snr": st.one_of(st.integers(-5, 30), st.just([0, 10]))},
)
SEARCH_SPACES = st.fixed_dictionaries(
    {},
    optional={
        "se.mu": st.floats(0.2, 1.5),
        "se.gain_floor_db": st.fixed_dictionaries(
            {"low": st.integers(-30, -20), "high": st.floats(-12, -5)},
            optional={"step": st.sampled_from([0.5, 1, 3]), "default": st.integers(-20, -10)},
        ),
        "se.noise_weight": st.sampled_from([{}, {"log": True}, {"log": False}, {"step": 0.5}]),
        "se.snr_method": st.sampled_from(["dd", {"choices": ["tcs", "dd"]}]),
    },
)
STUDIES = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["study", "2024", "salle d'été", "true", "a #2", "1e3", "a.yaml"]),
        "enhancer": st.sampled_from(
            ["se", "mvdr+se", ["se", "mvdr+se"], {"name": "front", "chain": ["mvdr", "se"]}]
        ),
        "objective": MEASURE_LISTS,
    },
    optional={
        "guards": st.one_of(st.sampled_from(["auto", "none"]), MEASURE_LISTS),
        "report": st.one_of(st.sampled_from(["auto", "none"]), MEASURE_LISTS),
        "trials": st.integers(1, 1000),
        "seed": st.integers(0, 2**32),
        "timeout": st.floats(1, 600),
        "causal": st.booleans(),
        "per_condition": st.booleans(),
        "in_flight": st.integers(1, 64),
        "sampler": st.sampled_from(["tpe", "NSGA2", "random"]),
        "listeners": st.sampled_from(["mild", {"audiograms": ["mild", "moderate"], "level": 60}]),
        "search": SEARCH_SPACES,
        "scenes": st.fixed_dictionaries(
            {},
            optional={
                "array": st.fixed_dictionaries({"mics": st.integers(2, 8)}),
                "conditions": st.lists(CONDITIONS, min_size=1, max_size=1),
                "tune": st.integers(4, 40),
            },
        ),
        "tracking": st.sampled_from(["none", {"experiment": "shared"}]),
    },
)


@seed(0)
@given(content=STUDIES)
def test_generated_study_survives_save_and_load(tmp_path_factory, content):
    study = load_study_config(content)

    assert_survives_save_and_load(study, tmp_path_factory.mktemp("round_trip"))


@seed(0)
@given(
    low=st.floats(0.001, 10),
    step=st.none() | st.integers(1, 3) | st.floats(1e-5, 3),
    step_count=st.floats(1.001, 50),
    log=st.none() | st.booleans(),
)
@example(low=0.1, step=0.2, step_count=1.25, log=None)  # 0.3 - 0.1 is less than 0.2.
@example(low=0.1234567890124, step=1e-5, step_count=7.5, log=None)  # `high` is rounded down.
def test_generated_range_survives_save_and_load(tmp_path_factory, low, step, step_count, log):
    entry = {"low": low, "high": low + step_count * (step or 1), "default": low}
    entry |= {"step": step} if step else {"log": log}
    study = load_study_config({"enhancer": "a.py:f", "objective": "stoi", "search": {"a": entry}})

    assert_survives_save_and_load(study, tmp_path_factory.mktemp("round_trip"))


def test_log_false_survives_save_and_load(tmp_path):
    search = {"se.noise_weight": {"log": False}}
    study = load_study_config({"enhancer": "se", "objective": "stoi", "search": search})

    save_study_config(tmp_path, study, Provenance())

    space = load_study_config(tmp_path / "study.yaml").get_search_space("se")
    assert not space.searched_parameters["se.noise_weight"].log
    assert space.searched_parameters["se.reverb_weight"].log


def assert_survives_save_and_load(study, directory):
    save_study_config(directory, study, Provenance())

    reloaded = load_study_config(directory / "study.yaml")

    assert reloaded == study
    assert reloaded.to_dict() == study.to_dict()
    for name in study.enhancers:
        assert reloaded.get_search_space(name) == study.get_search_space(name)
