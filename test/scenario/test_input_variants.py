"""Variants in encoding and notation load like the canonical input, or give a precise error."""

import contextlib
import copy
import json
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator
from support import get_truths

from adaptive_robot import InputError, Scenario, play
from adaptive_robot.fileio import resources
from adaptive_robot.fileio.documents import Source, read_yaml

ROOT = Path(__file__).parents[2]
SAMPLE_PATHS = [
    *resources.list_packaged_files("scenario").values(),
    *sorted((ROOT / "examples").glob("*.yaml")),
]

RESCUE_YAML = """\
format: 1
domain: rescue
world:
  map: {occupancy: floor plan.yaml, graph: routes.geojson}
  places: {café: [1.4, 2.4]}
  ambulances: [1]
  victims: [café]
  fires: []
  ignite: 0.005
goals:
  go: {achieve: F at(café)}
"""
GRID_YAML = """\
format: 1
domain: grid
world:
  slip: 0.005
  map:
    text: |
      S..
      .#G
goals:
  café: {achieve: F at_goal}
"""
GEOJSON_FEATURES = [
    *(
        {"properties": {"id": node}, "geometry": {"type": "Point", "coordinates": [1.4, y]}}
        for node, y in ((1, 0.8), (2, 1.6), (3, 3.2))
    ),
    *(
        {"properties": {"startid": start, "endid": end}, "geometry": {"type": "LineString"}}
        for start, end in ((1, 2), (2, 1))
    ),
]
MAP_FILES = {
    "floor plan.yaml": (ROOT / "config/maps/clinic.yaml").read_text(),
    "routes.geojson": json.dumps({"features": GEOJSON_FEATURES}, indent=1),
}
TEXT_TRANSFORMS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "trailing whitespace": lambda text: text.replace("\n", " \t\n") + "\n\n",
    "no final newline": str.rstrip,
    "exponent": lambda text: text.replace("0.005", "5e-3").replace("0.05", "5E-2"),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
}


@pytest.fixture
def write_scenario_files(write_file):
    """Return a function that writes a scenario and its maps, with a transform on each text."""

    def write_files(transform, scenario, directory):
        write_file((ROOT / "config/maps/clinic.png").read_bytes(), f"{directory}/clinic.png")
        for name, text in MAP_FILES.items():
            write_file(transform(text), f"{directory}/{name}")
        return write_file(transform(scenario), f"{directory}/my mission.yaml")

    return write_files


@pytest.mark.parametrize("scenario", [RESCUE_YAML, GRID_YAML], ids=["rescue", "grid"])
@pytest.mark.parametrize("transform_name", TEXT_TRANSFORMS)
def test_text_formatting_does_not_change_the_scenario(
    write_scenario_files, scenario, transform_name
):
    def load_contents(path):
        loaded = Scenario(path, ["planner.strategy=greedy"])
        occupancy = loaded.mission().load_occupancy_map()
        return loaded.create_resolved_document(), occupancy.resolution, occupancy.cells.tobytes()

    expected = load_contents(write_scenario_files(str, scenario, "clean"))
    path = write_scenario_files(TEXT_TRANSFORMS[transform_name], scenario, "Zoë's files")
    assert load_contents(path) == expected


@pytest.mark.parametrize(
    "names", [("1", "2", "3"), ("007", "7", "07"), ("1.1", "1.10", "1.100"), ("1e3", "1_2", "+1")]
)
def test_numeric_node_names_keep_their_spelling(write_file, names):
    home, hall, ward = names
    scenario = Scenario(
        write_file(f"""
        format: 1
        domain: rescue
        world:
          map:
            nodes: {{{home}: [0, 0], {hall}: [1, 0], {ward}: [2, 0]}}
            edges: [[{home}, {hall}], [{hall}, {ward}]]
          ambulances: [{home}]
          fires: []
          ignite: 0
        robots: [{{start: {home}}}]
        goals: {{go: {{achieve: F at("{hall}")}}}}
        events: [{{at: 1, fires: [{ward}]}}]
        planner: {{strategy: greedy}}
        """),
        [f"world.victims=[{ward}]"],
    )
    for document in (scenario.create_instance_document(), scenario.get_source_document()):
        mission = Scenario(write_file(json.dumps(document), "again.json")).mission()
        final_truth = get_truths(play(mission))[-1]
        assert (final_truth.state["robots"][0]["at"], final_truth.state["fires"]) == (hall, [ward])
        assert (final_truth.status, final_truth.state["victims"]) == ("achieved", [ward])


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "message"),
    [
        ("fires: []", "victims: []", "mission.yaml:8: world.victims: repeats the key on line 7"),
        ("ignite:", "ignte:", "mission.yaml:9: world.ignte: .* did you mean 'ignite'"),
        ("0.005", "1.5", "mission.yaml:9: world.ignite: must be at most 1, not 1.5"),
        ("ignite: ", "ignite:", "mission.yaml:9: not YAML: .* write a key, a colon and a space"),
        ("F at(", "F att(", "mission.yaml:11: goals.go.achieve: .* did you mean 'at'"),
        ("format: 1", "format: 2", "mission.yaml:1: format: 2 is newer than this release"),
        ("[café]", "[no]", r"mission.yaml:7: world.victims\[0\]: .* in quotes"),
        ("[café]", "[3]", r"mission.yaml:7: world.victims\[0\]: 3 is unreachable"),
        ('"id": 2', '"id": 2, "id": 3', "routes.geojson: the key 'id' is repeated, as 2 and as 3"),
        ("1.6", "1e300", r"routes.geojson: features\[1\].geometry.* at most 100,000"),
        ("negate", "negat", r"plan.yaml:\d: negat: unknown key 'negat'; did you mean 'negate'"),
        ("free_thresh", "free_tresh", r"plan.yaml:\d: free_tresh: .* did you mean 'free_thresh'"),
    ],
)
def test_error_reports_file_line_and_key(
    write_scenario_files, run_command, valid_text, invalid_text, message
):
    path = write_scenario_files(
        lambda text: text.replace(valid_text, invalid_text), RESCUE_YAML, "files"
    )
    result = run_command("validate", path)
    assert (result.exit_code, result.stdout) == (2, "")
    with pytest.raises(InputError, match=message) as error_info:
        Scenario(path).mission()
    assert result.stderr == f"error: {error_info.value}\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("world: {map: {random: {nodes: 5001}}}", "must be at most 5,000"),
        ("world: {map: {random: {}}, victims: 5001}", "must be at most 5,000"),
        ("world: {map: {graph: large.geojson}}", "5,000 nodes .* at most, not 5,001"),
        ("world: {map: {occupancy: large.yaml}}", "more than 64,000,000 pixels"),
        (
            "world: {map: {random: {}}}\ngoals: {a: {achieve: " + "F " * 2001 + "b}}",
            "the maximum is 4,000",
        ),
        ("a: &a " + "é" * 500_000 + "\nb: [" + "*a," * 100_000 + "]", "2,000,000 characters"),
        ("a: [" + "1," * 900_000 + "]", "more than 300,000 values"),
        ("a: " + "{a: " * 400_000, "nest"),
    ],
    ids=lambda value: value[:30],
)
def test_input_above_a_size_limit_is_rejected(write_file, body, message):
    write_file(json.dumps({"features": GEOJSON_FEATURES[:1] * 5001}), "large.geojson")
    write_file(MAP_FILES["floor plan.yaml"].replace("clinic.png", "large.pgm"), "large.yaml")
    write_file(b"P5 12000 12000 255 ", "large.pgm")
    with pytest.raises(InputError, match=message):
        Scenario(write_file(f"format: 1\ndomain: rescue\n{body}")).mission()


def test_printed_schema_accepts_all_samples_and_rejects_misspelt_keys(run_command):
    schema = json.loads(run_command("schema").stdout)
    Draft7Validator.check_schema(schema)
    validator = Draft7Validator(schema)
    for path in SAMPLE_PATHS:
        validator.validate(read_yaml(path).data)
    field = {"format": 1, "domain": "field", "world": {}, "events": [{"fires": [[1, 1, 0.2]]}]}
    assert validator.is_valid(field)
    assert validator.is_valid(field | {"domain": "custom:Domain", "events": [{"rain": 1}]})
    assert not validator.is_valid(field | {"events": [{"fire": []}]})
    assert not validator.is_valid(field | {"world": {"victms": 3}})


EDGE_CASE_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    0.5,
    1e300,
    "",
    "x",
    "1",
    [],
    [[]],
    [1],
    ["x", 1],
    {},
    {"x": 1},
]
FAST_SAMPLE_PATHS = [
    path
    for path in SAMPLE_PATHS
    if path.stem in ("doors", "team", "wildfire", "slippery", "office")
]


def iterate_slots(data):
    """Yield the container and the key of each value in ``data``, at any depth."""
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from iterate_slots(data[key])


@pytest.mark.parametrize("count", ["2", "02", "2.0", "+2"])
def test_counts_accept_any_integer_notation(count):
    mission = Scenario("autonomy", [f"robots={count}", f"world.victims={count}"]).mission()
    assert (len(mission.agent_configs), len(mission.start.victims)) == (2, 2)


def test_numeric_robot_name_is_reported_as_unknown():
    with pytest.raises(InputError, match="unknown robot '1'"):
        Scenario("team", ["events=[{at: 1, fail: [1]}]"]).mission()


@settings(max_examples=150)
@given(
    st.sampled_from(FAST_SAMPLE_PATHS), st.integers(0, 10_000), st.sampled_from(EDGE_CASE_VALUES)
)
def test_arbitrary_value_gives_a_mission_or_an_input_error(path, slot_index, value):
    data = read_yaml(path).data
    slots = list(iterate_slots(data))
    container, key = slots[slot_index % len(slots)]
    container[key] = copy.deepcopy(value)
    with contextlib.suppress(InputError):
        assert Scenario(Source(str(path), data)).preview_mission().agent_config.steps > 0
