"""Reads and writes Nav2 route graphs: GeoJSON in map metres, with point nodes and line edges."""

from __future__ import annotations

import json
import math
from pathlib import Path

from adaptive_robot.errors import InputError, add_key_prefix
from adaptive_robot.fileio.documents import read_json
from adaptive_robot.fileio.json_schema import COORDINATE_SCHEMA, Schema, validate_document
from adaptive_robot.maps.graph import RouteGraph, check_graph_size

# Nav2 skips these geometries, which editors use for annotations.
_ANNOTATION_TYPES = ("MultiPoint", "Polygon", "MultiPolygon", "GeometryCollection")
# Nav2 reads an empty frame as the map's, and GIS tools write an empty attribute as null.
_MAP_FRAME_NAMES = ("map", "/map", "", None)
_ID_SCHEMA = {"type": ["integer", "string"]}
_POINT_SCHEMA = {
    "required": ["coordinates"],
    "properties": {"coordinates": {"type": "array", "items": COORDINATE_SCHEMA, "minItems": 2}},
}
_LINE_SCHEMA = {
    "required": ["type"],
    "properties": {"type": {"enum": ["Point", "LineString", "MultiLineString"]}},
}
_COLLECTION_SCHEMA = {
    "type": "object",
    "required": ["features"],
    "properties": {"features": {"type": "array"}},
}


def _create_feature_schema(geometry_schema: Schema, *id_keys: str) -> Schema:
    properties = {"required": list(id_keys), "properties": dict.fromkeys(id_keys, _ID_SCHEMA)}
    members = {"geometry": geometry_schema, "properties": properties}
    return {
        "type": "object",
        "required": list(members),
        "properties": {key: {"type": "object"} | schema for key, schema in members.items()},
    }


_NODE_SCHEMA = _create_feature_schema(_POINT_SCHEMA, "id")
_EDGE_SCHEMA = _create_feature_schema(_LINE_SCHEMA, "startid", "endid")


def load_route_graph(path: Path) -> RouteGraph:
    """Read the route graph at ``path``. Nodes are named by their ids, and edges are straight.

    Raises:
        InputError: The file cannot be read, or is not a valid route graph.
    """
    source = read_json(path)
    with source.add_error_location():
        features = validate_document(source.data, _COLLECTION_SCHEMA)["features"]
        schemas = list(map(_select_feature_schema, features))
        check_graph_size(schemas.count(_NODE_SCHEMA), schemas.count(_EDGE_SCHEMA))
        with add_key_prefix("features"):
            validate_document(features, {"items": schemas})

        points: dict[str, list[float]] = {}
        endpoint_names = {}
        for index, feature in enumerate(features):
            if feature["geometry"]["type"] in _ANNOTATION_TYPES:
                continue
            properties, geometry = feature["properties"], feature["geometry"]
            if geometry["type"] != "Point":
                endpoint_names[index] = [_format_id(properties[k]) for k in ("startid", "endid")]
                continue
            name, point = _format_id(properties["id"]), geometry["coordinates"][:2]
            if (frame := properties.get("frame")) not in _MAP_FRAME_NAMES:
                cause = (
                    f"node {name} is in the frame '{frame}', whose transform is unknown here; "
                    "give its coordinates in the frame 'map'"
                )
                raise InputError(cause, key=("features", index))
            if not all(map(math.isfinite, point)):
                cause = f"node {name} must have finite coordinates, not {point}"
                raise InputError(cause, key=("features", index))
            if points.setdefault(name, point) != point:
                cause = f"two nodes have the id {name}, at {points[name]} and at {point}"
                raise InputError(cause, key=("features", index))
        if not points:
            raise InputError("has no Point feature, so the graph has no nodes", key=("features",))

        graph = RouteGraph(points, [])
        edges = []
        for index, (start_name, end_name) in endpoint_names.items():
            with add_key_prefix("features", index):
                edges.append((graph.get_node_index(start_name), graph.get_node_index(end_name)))
        return graph.copy_with_edges(edges)


def format_route_graph(graph: RouteGraph, name: str) -> str:
    """Return ``graph`` as a feature collection called ``name``, for Nav2's route server.

    Each feature is on one line. A node's id is its index, and the edges' ids follow those.
    """
    features = [
        _format_feature({"id": node, "frame": "map"}, "Point", point)
        for node, point in enumerate(graph.points)
    ]
    features += [
        _format_feature(
            {"id": edge_id, "startid": start, "endid": end},
            "MultiLineString",
            [graph.get_segment(start, end)],
        )
        for edge_id, (start, end) in enumerate(graph.edges, len(graph.points))
    ]
    header = f'{{"type": "FeatureCollection", "name": {json.dumps(name)}, "features": [\n'
    return header + ",\n".join(features) + "\n]}\n"


def _format_feature(properties: dict[str, object], geometry_type: str, coordinates: object) -> str:
    geometry = {"type": geometry_type, "coordinates": coordinates}
    return json.dumps({"type": "Feature", "properties": properties, "geometry": geometry})


def _select_feature_schema(feature: object) -> Schema:
    geometry = feature.get("geometry") if isinstance(feature, dict) else None
    geometry_type = geometry.get("type") if isinstance(geometry, dict) else None
    if geometry_type in _ANNOTATION_TYPES:
        return {}
    return _NODE_SCHEMA if geometry_type == "Point" else _EDGE_SCHEMA


def _format_id(identifier: str | float) -> str:
    """Return an id as a node name. GIS tools write 3 as 3.0 in a floating-point column."""
    return identifier if isinstance(identifier, str) else str(int(identifier))
