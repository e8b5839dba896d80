"""The ``roadmap`` command."""

from __future__ import annotations

import json
from pathlib import Path

import click

from adaptive_robot.cli.options import PATH_TYPE, create_json_option
from adaptive_robot.errors import InputError, convert_write_errors


@click.command("roadmap")
@click.argument("occupancy", metavar="MAP.yaml", type=PATH_TYPE)
@click.option(
    "--out", type=PATH_TYPE, required=True, metavar="GRAPH.geojson", help="The output file."
)
@click.option(
    "--robot",
    default="turtlebot3_burger",
    show_default=True,
    metavar="MODEL",
    help="The robot that must fit: a shipped model, or a profile's file.",
)
@click.option("--keepout", type=PATH_TYPE, metavar="MASK.yaml", help="A Nav2 keep-out mask.")
@click.option("--force", is_flag=True, help="Replace the graph and its picture if they exist.")
@create_json_option("Print the result as JSON.")
def roadmap(
    occupancy: Path, out: Path, robot: str, keepout: Path | None, force: bool, as_json: bool
) -> None:
    """Build a Nav2 route graph for a map, and a picture of it."""
    # Lazy imports keep --help fast.
    from adaptive_robot.fileio.documents import check_replaceable
    from adaptive_robot.maps.geojson import format_route_graph
    from adaptive_robot.maps.occupancy import apply_keepout_mask, load_occupancy
    from adaptive_robot.maps.roadmap import build_roadmap
    from adaptive_robot.reports.roadmap import draw_roadmap
    from adaptive_robot.robot.profile import load_profile

    picture_path = Path(f"{out}.png")  # The stem alone could name the map's own image.
    for path in (out, picture_path):
        check_replaceable(path, force=force)
    occupancy_map, clearance = load_occupancy(occupancy), load_profile(robot).min_clearance
    masked_map = (
        apply_keepout_mask(occupancy_map, load_occupancy(keepout)) if keepout else occupancy_map
    )
    try:
        graph = build_roadmap(masked_map, clearance)
    except InputError as error:
        raise InputError(error.cause, file=str(occupancy)) from None
    with convert_write_errors(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(format_route_graph(graph, out.stem), encoding="utf-8")
        draw_roadmap(graph, occupancy_map, masked_map).save(picture_path, compress_level=3)
    node_count, edge_count = len(graph.names), len(graph.edges) // 2
    result = {
        "graph": str(out),
        "picture": str(picture_path),
        "nodes": node_count,
        "edges": edge_count,
    }
    counts = f"{node_count:,} nodes and {edge_count:,} two-way edges"
    text = f"Wrote {out}, with {counts}, and {picture_path}."
    click.echo(json.dumps(result) if as_json else text)
