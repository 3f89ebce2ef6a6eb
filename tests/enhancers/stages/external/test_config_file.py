"""Reading a program's configuration file, and rendering copies with other values."""

import os

import pytest

import optenh
from optenh.enhancers.stages.external.config_file import ConfigFile
from optenh.enhancers.stages.external.config_paths import list_referenced_files, write_linked_copy

# Each <old|new> marks a value that CHANGES replaces. All other characters must be kept.
TEMPLATES = {
    "ns.json": """// Réglages
{
\t"ns": {"level": <2|3>, "alpha": <0.50|0.00001>, /* "level": 9, */ "on": <true|false>,},
\t"mode": <"soft"|"hard">, "gain.db": <-3.0|-6.0>, "url": "http://a/b", "tiny": 1E-9,
\t"table": [<1|4>, 2,
\t          <3|6>],
\t"bands": [{"q": 1.10}, {"q": <2.0|2.5>}]
}""",
    "ns.yml": """# Réglages
ns:
      level:   <2|3>     # aligned comment
      alpha: &alpha !!float <0.50|0.00001>
      on: <yes|no>
mode: <soft|hard>
"gain.db": <-3.0|-6.0>
empty:
custom: !include other.yaml
table: [<1|4>, 2, <3|6>]
bands:
- q: 1.10
- {q: <2.0|2.5>}
""",
    "ns.toml": """# Réglages
mode = <"soft"|"hard">  # comment
"gain.db" = <-3.0|-6.0>
table = [<1|4>, 2, <3|6>]

[ns]
level   = <2|3>
alpha = <0.50|1e-05>
on = <true|false>

[[bands]]
q = 1.10
[[bands]]
q = <2.0|2.5>
""",
    "ns.ini": """; Réglages
mode = "<soft|hard>"
gain.db: <-3.0|-6.0>
table = <1|4>, 2,   # first line
        <3|6>

[NS]
  Level=<2|3>;comment
  ALPHA = <0.50|0.00001>   ; 100%
  On = <YES|NO>
  flag
[bands.0]
q = 1.10
[bands.1]
q = <2.0|2.5>
""",
}
DEFAULTS = {
    "ns.level": 2,
    "ns.alpha": 0.5,
    "ns.on": True,
    "mode": "soft",
    "gain.db": -3.0,
    "table": [1, 2, 3],
    "bands.1.q": 2.0,
}
CHANGES = {
    "ns.level": 3.0,
    "ns.alpha": 1e-5,
    "ns.on": False,
    "mode": "hard",
    "gain.db": -6,
    "table": [4, 2, 6],
    "bands.1.q": 2.5,
}


def fill_template(name, *, is_changed):
    first, *pieces = TEMPLATES[name].split("<")
    for piece in pieces:
        values, _, rest = piece.partition(">")
        first += values.split("|")[is_changed] + rest
    return first


def load_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return ConfigFile.load(path)


@pytest.mark.parametrize("name", TEMPLATES)
@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\n")],
)
def test_copy_differs_only_in_the_changed_values(tmp_path, name, encoding, newline):
    def encode_template(is_changed):
        return fill_template(name, is_changed=is_changed).replace("\n", newline).encode(encoding)

    (tmp_path / name).write_bytes(encode_template(False))

    config_file = ConfigFile.load(tmp_path / name)

    assert repr({key: config_file.get_value(key) for key in DEFAULTS}) == repr(DEFAULTS)
    assert config_file.render_content(DEFAULTS) == encode_template(False)
    assert config_file.render_content(CHANGES) == encode_template(True)


@pytest.mark.parametrize(
    ("name", "text", "value", "expected"),
    [
        ("a.json", '{"a": "3"}', 4, '{"a": "4"}'),
        ("a.json", '{"a": 1}', False, '{"a": 0}'),
        ("a.json", '{"a": 1}', 0.5, '{"a": 0.5}'),
        ("a.json", '{"a": "auto"}', 4, '{"a": 4}'),
        ("a.json", '{"a": true}', "off", '{"a": false}'),
        ("a.conf", '{"a": null}', 'x"y', '{"a": "x\\"y"}'),
        ("a.yaml", "a: x", "b: #c", 'a: "b: #c"'),
        ("a.yaml", "a: x", "true", 'a: "true"'),
        ("a.yaml", "a: &x 1\nb: *x", 2, "a: &x 2\nb: *x"),
        ("a.cfg", "a = Off", True, "a = On"),
        ("a.cfg", "a = [1 2]", [1.5, 3], "a = [1.5 3]"),
    ],
)
def test_value_is_written_in_the_type_that_the_file_has(tmp_path, name, text, value, expected):
    assert load_text(tmp_path / name, text).render_content({"a": value}).decode() == expected


@pytest.mark.parametrize(
    ("name", "text", "keys", "message"),
    [
        ("a.json", '{"ns": {"Level": 1}}', ["ns.level"], "no key 'ns.level'.*mean 'ns.Level'"),
        ("a.json", '{"ns": {"level": 1}}', ["ns"], "'ns' is a section.*'ns.level'"),
        ("a.json", '{"t": [1, 2]}', ["t.2"], "no key 't.2'"),
        ("a.json", '{"t": [1, 2]}', ["t", "t.0"], "t and t.0 set the same value"),
        ("a.json", '{"a.b": 1, "a": {"b": 2}}', ["a.b"], "'a.b' is ambiguous"),
        ("a.json", '{\n"a": 1\n"b": 2}', [], "not valid JSON: line 3"),
        ("a.json", '{\n"a": tru}', [], "not valid JSON: line 2: invalid value tru"),
        ("a.json", "", [], "not valid JSON"),
        ("a.yaml", "a: [1\nb: 2", [], "not valid YAML: line 2"),
        ("a.yaml", "a: &x {b: 1}\nc: {<<: *x}", ["c.b"], "no key 'c.b'.* key of its anchor"),
        ("a.toml", "a = ", [], "not valid TOML"),
    ],
)
def test_invalid_file_or_key_raises_input_error(tmp_path, name, text, keys, message):
    with pytest.raises(optenh.InputError, match=message):
        load_text(tmp_path / name, text).check_keys(keys)


def test_vector_of_another_length_is_rejected(tmp_path):
    with pytest.raises(optenh.InputError, match="t is a list of 2 values"):
        load_text(tmp_path / "a.json", '{"t": [1, 2]}').render_content({"t": [1, 2, 3]})


def test_relative_paths_resolve_beside_the_copy_and_are_listed(tmp_path):
    project = tmp_path / "project"
    # The file that each path names: beside the configuration file, or below the project.
    targets = {
        "table.txt": "conf/table.txt",
        "./models/a.bin": "conf/models/a.bin",
        "../shared/b.bin": "shared/b.bin",
        "data/c.bin": "data/c.bin",
        "../conf/d.bin": "conf/d.bin",
    }
    for target in [*targets.values(), "conf/unnamed.txt"]:
        (project / target).parent.mkdir(parents=True, exist_ok=True)
        (project / target).write_text(target)
    values = [*targets, "ns.ini", "soft", "x" * 300]
    text = "\n".join(f"key{index} = {value}" for index, value in enumerate(values))
    config_file = load_text(project / "conf" / "ns.ini", text)

    copy_path = write_linked_copy(config_file, b"copy", tmp_path / "run")

    assert {path: (copy_path.parent / path).read_text() for path in targets} == targets
    assert (copy_path.name, copy_path.read_text()) == ("ns.ini", "copy")
    assert config_file.path.read_text() == text
    listed = {os.path.relpath(path, project) for path in list_referenced_files(config_file)}
    assert listed == {*targets.values(), "conf/ns.ini"}


@pytest.mark.parametrize(
    ("key", "remedy"),
    [
        ("mode", "did you mean 'general.mode'?"),
        ("xyz", "its keys include general.floor_db, general.mode"),
    ],
)
def test_missing_key_suggests_its_section_or_lists_keys_without_elements(tmp_path, key, remedy):
    path = tmp_path / "ns.conf"
    path.write_text(f"[general]\nfloor_db = {', '.join(['-8'] * 16)}\nmode = wiener\n")

    with pytest.raises(optenh.InputError) as error:
        ConfigFile.load(path).get_value(key)

    assert str(error.value).endswith(remedy)
