"""Tests of the generated Gazebo files. ``system/test_gazebo.py`` runs them in Gazebo."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import sampled_from

from adaptive_robot.core.geometry import Pose
from adaptive_robot.core.visualization import DEFAULT_PROP_STYLE, Prop, PropStyle, Shape
from adaptive_robot.gazebo.sdf import write_world
from adaptive_robot.gazebo.walls import find_wall_rectangles
from adaptive_robot.maps.occupancy import OccupancyMap, load_occupancy
from adaptive_robot.scenario.scenario import Scenario


@given(
    arrays(
        np.int8,
        array_shapes(min_dims=2, max_dims=2, max_side=12),
        elements=sampled_from([0, 0, 100, -1]),
    )
)
def test_walls_enclose_free_cells_without_covering_them(cells):
    cover_counts = np.zeros(np.add(cells.shape, 6), int)
    for left, bottom, right, top in find_wall_rectangles(OccupancyMap(cells, 0.05, Pose(0, 0, 0))):
        cover_counts[bottom + 3 : top + 3, left + 3 : right + 3] += 1
    is_free = np.pad(cells == 0, 3)
    assert not cover_counts[is_free].any()
    for row, column in np.argwhere(is_free):
        assert ((cover_counts + is_free)[row - 1 : row + 2, column - 1 : column + 2] == 1).all()


@pytest.mark.parametrize(
    ("model", "radius", "separation"),
    [
        ("turtlebot3_burger", 0.033, 0.16),
        ("turtlebot3_waffle_pi", 0.033, 0.287),
        ("turtlebot4", 0.03575, 0.233),
    ],
)
def test_world_uses_profile_wheel_geometry_and_no_remote_assets(
    tmp_path, model, radius, separation
):
    mission = Scenario("clinic", [f"robots.0.model={model}"]).mission()
    config, occupancy_map = mission.agent_config, load_occupancy(mission.occupancy_path)
    props = config.domain.props(config.start)
    write_world(
        tmp_path,
        "sim",
        [config],
        occupancy_map,
        poses=[Pose(1, 2, 3)],
        props=props,
        real_time_factor=5,
    )
    world = ElementTree.parse(tmp_path / "world.sdf")
    assert float(world.findtext(".//link[@name='left_wheel']/collision//radius")) == radius
    assert float(world.findtext(".//link[@name='left_wheel']/pose").split()[1]) == separation / 2
    assert {uri.text for uri in world.iter("uri")} == {"walls.obj"}
    kinds = [re.sub(r"_\d+", "", element.get("name")) for element in world.iter("model")]
    assert [kinds.count(kind) for kind in ("ambulance", "fire", "victim")] == [2, 3, 4]


def test_props_use_the_domain_styles_and_default_to_a_box(tmp_path, monkeypatch):
    config = Scenario("clinic").mission().agent_config
    shape = Shape("cylinder", (0.5, 0.5, 0.9), (0.0, 0.0, 0.45), (1.0, 0.0, 0.0, 1.0))
    monkeypatch.setattr(config.domain, "prop_styles", {"barrel": PropStyle("barrel", [], [shape])})
    props = {kind: Prop(kind, Pose(0, 0, 0)) for kind in ("barrel", "fire")}
    write_world(
        tmp_path, "sim", [config], None, poses=[Pose(1, 2, 3)], props=props, real_time_factor=5
    )
    world = ElementTree.parse(tmp_path / "world.sdf")
    assert world.findtext(".//model[@name='barrel']//cylinder/length") == "0.9"
    box_size = world.findtext(".//model[@name='fire']//box/size")
    assert tuple(map(float, box_size.split())) == DEFAULT_PROP_STYLE.shapes[0].size
