"""Metadata lives here and not in a [project] table, which colcon cannot read."""

from pathlib import Path

from setuptools import find_packages, setup

NAME = "adaptive_robot"
SHARE_DIRECTORIES = ["launch", "config/maps", "config/robots", "config/rviz", "config/scenarios"]
MESSAGE_PACKAGES = ["diagnostic", "geometry", "nav", "sensor", "std", "visualization"]
HAS_ROS_WHEELS = "python_version < '3.15'"
TEST_REQUIREMENTS = ["hypothesis", "pytest", "pytest-timeout", "pytest-xdist"]

setup(
    name=NAME,
    version="0.1.0",
    description="Self-adaptive robot missions: a MAPE-K loop with online planning for ROS 2",
    license="Apache-2.0",
    # Gazebo's bindings on conda-forge force 3.11. Jazzy and Kilted have 3.12, and Lyrical has 3.14.
    python_requires=">=3.11",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={
        "": ["schema.json"],
        NAME: ["py.typed"],
        f"{NAME}.dashboard": ["static/*"],
        f"{NAME}.gazebo": ["templates/*"],
        f"{NAME}.reports": ["templates/*"],
        f"{NAME}.ros": ["loopback.xml"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"lib/{NAME}", ["scripts/adaptive-robot"]),
        *(
            (f"share/{NAME}/{directory}", sorted(str(path) for path in Path(directory).glob("*.*")))
            for directory in SHARE_DIRECTORIES
        ),
    ],
    install_requires=[
        "aiohttp>=3.9",
        "click>=8",
        "filelock>=3.13",
        "jinja2>=3",
        "jsonschema>=4",
        "matplotlib>=3.6",
        "numba>=0.60,<0.69",  # The compilation package uses Numba's internal API.
        "numpy>=1.26",
        "pillow",
        "psutil",
        "pyparsing>=3.1",
        "pyyaml",
        "rich>=13",
        "scipy>=1.11",
        "transforms3d>=0.4.1",
    ],
    extras_require={
        "ros": [
            f"ros-rclpy[fastrtps]==9.1.2; {HAS_ROS_WHEELS}",
            f"ros-std-srvs; {HAS_ROS_WHEELS}",
            *(f"ros-{kind}-msgs; {HAS_ROS_WHEELS}" for kind in MESSAGE_PACKAGES),
        ],
        "gym": ["gymnasium>=1.0"],
        "cluster": ["dask[distributed]"],
        "dev": [
            *TEST_REQUIREMENTS,
            "import-linter",
            "mypy",
            "playwright",
            f"ros-test-msgs; {HAS_ROS_WHEELS}",
            "ruff",
            "stormpy",  # GPL, and only an oracle for the tests
            "types-jsonschema",
            "types-psutil",
            "types-pyyaml",
            "wheel",
        ],
        "benchmark": [*TEST_REQUIREMENTS, "mctx", "playwright", "pomdp-py"],
        "test": TEST_REQUIREMENTS,  # also tells colcon which runner to use
    },
    entry_points={"console_scripts": ["adaptive-robot = adaptive_robot.cli:main"]},
    zip_safe=False,
)
