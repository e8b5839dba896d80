import pytest
from hypothesis import given
from hypothesis import strategies as st

from adaptive_robot.errors import InputError
from adaptive_robot.fileio.documents import parse_yaml, read_json, read_yaml


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("5e-3", 0.005),
        ("1E3", 1000.0),
        (".5", 0.5),
        ("010", 10),
        ("1_000", 1000),
        ("1:30", "1:30"),
        ("2027-01-02", "2027-01-02"),
        ("'12'", "12"),
        ("yes", True),
        ("False", False),
        ("~", None),
        (".nan", ".nan"),
        ("cafe\u0301", "caf\u00e9"),
    ],
)
def test_scalars_are_parsed_without_yaml_1_1_surprises(text, value):
    parsed = parse_yaml(f"key: {text}", "x").data["key"]
    assert (parsed, isinstance(parsed, type(value))) == (value, True)


def test_bom_crlf_and_trailing_whitespace_are_ignored(write_file):
    path = write_file(b"\xef\xbb\xbfa: 1 \t\r\n\t\r\nb:  \r\n  - x\t\r\n")
    assert read_yaml(path).data == {"a": 1, "b": ["x"]}


def test_anchors_and_merge_keys_are_expanded():
    data = parse_yaml("a: &one {x: 1, y: 2}\nb: {<<: *one, y: 3}", "x").data
    assert data["b"] == {"x": 1, "y": 3}


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "x:3: a: repeats the key on line 1"),
        ("1: a\n'1': b", "x:2: 1: repeats the key on line 1"),
        ("a: [1,\nb: 2", "not YAML"),
        ("a: 1\n\tb: 2", "x:2: not YAML"),
        ("a: &loop [*loop]", "nested more than"),
        ("[" * 30 + "]" * 30, "nested more than"),
        (ALIAS_BOMB, "expands to more than"),
        ("a: 1e999", "too large"),
        ("[a]: 1", "a key must be plain text"),
    ],
    ids=lambda text: text[:16],
)
def test_invalid_yaml_error_names_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "x")


def test_unreadable_file_error_names_the_file(write_file, tmp_path):
    with pytest.raises(InputError, match=r"gone\.yaml: cannot be read: No such file"):
        read_yaml(tmp_path / "gone.yaml")
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_yaml(write_file("a: é".encode("latin-1")))
    with pytest.raises(InputError, match=r"g\.json:2: not JSON"):
        read_json(write_file('{\n"a": }', "g.json"))


@given(st.text(alphabet="ab1e. :-\n\t[]{},&*!|>'\"#%?<\\\x00é", max_size=40))
def test_any_text_gives_data_or_an_input_error(text):
    try:
        source = parse_yaml(text, "x")
    except InputError as error:
        message = str(error)
    else:
        message = source.name
    assert message.startswith("x")
