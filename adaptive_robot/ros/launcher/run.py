"""A run of one or more missions on ROS: its inputs, nodes, directories and summary."""

from __future__ import annotations

import contextlib
import secrets
from dataclasses import replace

from adaptive_robot.core.state import Document
from adaptive_robot.dashboard.ports import PortReservation
from adaptive_robot.errors import InputError, convert_write_errors, to_printable
from adaptive_robot.loop.adaptation_metrics import AdaptationMetrics
from adaptive_robot.loop.knowledge import Knowledge
from adaptive_robot.loop.mission_sequence import MissionSequence
from adaptive_robot.loop.run_summary import (
    format_summary,
    merge_mission_summaries,
    merge_team_summaries,
)
from adaptive_robot.records.run_directory import RunFolder, create_run_path
from adaptive_robot.records.state_store import StateStore
from adaptive_robot.records.types import FAILED, STOPPED, Assessment, Truth
from adaptive_robot.reports.certificates import describe_policy
from adaptive_robot.ros import topics
from adaptive_robot.ros.inputs import list_effective_topics
from adaptive_robot.ros.launcher import backends
from adaptive_robot.ros.launcher.node_assignment import assign_nodes
from adaptive_robot.ros.launcher.node_group import DASHBOARD_NODE, NodeGroup
from adaptive_robot.ros.launcher.options import RunOptions
from adaptive_robot.scenario.overrides import append_overrides
from adaptive_robot.scenario.scenario import Scenario
from adaptive_robot.validation.preflight import find_unkept_bounds
from adaptive_robot.world.inbox import Inbox

_MAX_QUOTED_CHARACTERS = 200


class Run:
    """Prepares and summarizes each mission. A ``Supervisor`` runs the nodes in between.

    Attributes:
        nodes: The nodes of the current mission.
        directory: Where the run is recorded. With several missions, each has a subdirectory.
        opening_lines: The text to print when the current mission starts.
        has_pending_mission: Whether ``nodes`` belongs to a mission that has not finished.
        summary: The summary of the missions that have finished.
    """

    def __init__(self, options: RunOptions) -> None:
        """Validate all input, lock the namespaces, and prepare the first mission.

        Raises:
            InputError: An option or the scenario is invalid, or a namespace or the output
                directory is in use.
        """
        backends.check_options(options)
        self.nodes = NodeGroup(options)
        self._options = options
        self._scenario = _load_scenario(options)
        self._sequence = MissionSequence(self._scenario)
        self._missions = iter(self._sequence)
        next(self._missions)
        self._assignment = assign_nodes(options, self._sequence)
        self.nodes.check_parameter_file([c.name for c in self._sequence.mission.agent_configs])
        self._warnings = list(find_unkept_bounds(self._sequence.mission))
        self._adaptation_metrics = AdaptationMetrics()
        self._mission_summaries: list[Document] = []
        self.directory = RunFolder(options.output_directory or create_run_path(self._scenario.name))
        self.opening_lines: list[str] = []
        self.has_pending_mission = True
        self.summary: Document = {}
        self._port_reservation = PortReservation(options.port) if options.dashboard else None
        self._unapplied_events: list[str] = []
        self._resources = contextlib.ExitStack()
        self._resources.callback(self.nodes.release_locks)
        if self._port_reservation:
            self._resources.callback(self._port_reservation.close)
        try:
            self._acquire_locks()
            self._state_store = self.nodes.open_state_store(keeps_values=False)
            self._resources.callback(self._state_store.remove_all)
            with convert_write_errors(self.directory.path):
                self.directory.check_unused()
            self._prepare_mission()
        except InputError:
            self._resources.close()
            raise

    def is_mission_over(self, label: str, exit_code: int) -> bool:
        """Return whether the exit of the node ``label`` marks the end of the current mission.

        It does if that is the primary knowledge node, and it has written a final summary.
        """
        if label != self._assignment.primary_label:
            return False
        summary = self._get_member_directory(self._assignment.member_names[0]).read_summary()
        if not summary:
            return exit_code == 0  # The disk had no space even for the summary.
        return summary["status"] != STOPPED or "reason" in summary

    def finish_mission(self, *, is_interrupted: bool, failure: str) -> None:
        """Write the summaries, and then prepare the next mission or release the locks.

        Args:
            is_interrupted: Whether the user stopped the mission.
            failure: Why the supervisor gave up, or an empty string.
        """
        assignment = self._assignment
        robot_knowledge = {
            config.name: self._load_knowledge(config.name, config.agent)
            for config in assignment.agent_configs
        }
        mission_knowledge = robot_knowledge.get("") or self._load_knowledge(
            assignment.member_names[0], assignment.primary_agent, is_team_wide=True
        )
        summary = merge_team_summaries(
            mission_knowledge.get_summary(),
            {name: knowledge.get_summary() for name, knowledge in robot_knowledge.items() if name},
        )
        if failure:
            summary |= {"status": FAILED, "failure": failure}
        summary["adaptation"] = self._update_adaptation_metrics()
        self._write_summaries(summary)
        self._unapplied_events = self._list_unapplied_events()
        self._mission_store.remove_all()

        final_truth = mission_knowledge.snapshot.truth
        if final_truth and not (is_interrupted or failure or summary["status"] == STOPPED):
            experiences = [
                knowledge.snapshot.learned_rates for knowledge in robot_knowledge.values()
            ]
            self._sequence.record_outcome(final_truth, experiences)
        self.has_pending_mission = next(self._missions, None) is not None
        if self.has_pending_mission:
            self._prepare_mission()
        else:
            self._resources.close()

    def format_closing_lines(self) -> list[str]:
        """Return the text to print after ``finish_mission``: one line, or the final summary."""
        domain = self._sequence.mission.agent_config.domain
        notes = [
            f"Note: the mission ended before this event was applied: {to_printable(text)}"
            for text in self._unapplied_events
        ]
        if self.has_pending_mission:
            return [*notes, format_summary(self._mission_summaries[-1], domain)[0]]
        summary_lines = format_summary(self.summary, domain)
        return [*notes, *summary_lines, f"  recorded in {self.directory.path}"]

    @property
    def _mission_store(self) -> StateStore:
        """The state of the current mission. Only the guards' state carries over to the next."""
        return self._state_store.get_child(f"mission-{self._sequence.mission_number}")

    def _list_unapplied_events(self) -> list[str]:
        inbox = Inbox(self._mission_store)
        return [
            message.text[:_MAX_QUOTED_CHARACTERS]
            for message in inbox.list_messages()
            if message.topic == topics.INJECT and not inbox.get_outcome(message.message_id)
        ]

    def _acquire_locks(self) -> None:
        for name in self._assignment.member_names:
            self.nodes.acquire_lock("mission", name)
        if not self._options.remote_guard:
            for config in self._assignment.agent_configs:
                self.nodes.acquire_lock("guard", config.name)

    def _prepare_mission(self) -> None:
        """Create the directories, nodes and opening lines of the current mission."""
        options, instance = self._options, self._sequence.instance_document
        if not (options.is_simulated or self._scenario.has_explicit_seed):
            # The default seed would select the same component of a mixed policy in every run.
            instance = instance | {"mixture_salt": secrets.randbits(32)}
        if self._sequence.mission_number > 1 and not options.is_simulated:
            # The operator first has to return the robot to its start position.
            options = replace(options, autostart=False)
        for name in dict.fromkeys(["", *self._assignment.member_names]):
            self._get_member_directory(name).create_files(
                instance, self._scenario.get_source_document()
            )
        self._add_nodes(options)
        self.opening_lines = self._format_opening_lines(options, instance)

    def _add_nodes(self, options: RunOptions) -> None:
        run_id = self._assignment.create_run_id(self._sequence.instance_document)
        backend_parameters = backends.get_node_parameters(options)
        self.nodes.commands.clear()
        for robot, node_name, node_parameters in self._assignment.iterate_nodes():
            path = self._get_member_directory(robot).path.resolve()
            parameters = {"run_folder": str(path), "run_id": run_id} | node_parameters
            parameters |= backend_parameters.get(node_name, {})
            parameters |= self._get_state_parameters(robot, node_name)
            self.nodes.add_node(node_name, parameters, robot)
        if self._port_reservation:
            dashboard_parameters = {
                "port": self._port_reservation.port,
                "nodes": " ".join(self.nodes.commands),
                "title": to_printable(self._format_title()),
                "run_folder": str(self._get_member_directory("").path.resolve()),
            }
            dashboard_parameters |= self._get_state_parameters("", DASHBOARD_NODE)
            self.nodes.add_node(DASHBOARD_NODE, dashboard_parameters)

    def _get_state_parameters(self, robot: str, node_name: str) -> Document:
        store = self._mission_store
        if node_name == "guard":
            store = self._state_store.get_child(f"guard-{robot}")
        parameters = {"state_directory": str(store.path)}
        if self._assignment.stores_inputs(robot, node_name):
            parameters["inputs"] = " ".join(list_effective_topics(self._sequence.mission))
        return parameters

    def _format_title(self) -> str:
        if self._sequence.mission_count == 1:
            return self._scenario.name
        number, count = self._sequence.mission_number, self._sequence.mission_count
        return f"{self._scenario.name}, mission {number} of {count}"

    def _format_opening_lines(self, options: RunOptions, instance: Document) -> list[str]:
        namespace = self.nodes.namespace
        comma = "," if self._sequence.mission_count > 1 else ""
        lines = [
            f"Running {self._format_title()}{comma} with seed {instance['seed']} in {namespace}, "
            f"for {instance['steps']:,} steps of {instance['world']['step_seconds']:g} s at most."
        ]
        if self._sequence.mission_number == 1:
            if self._port_reservation:
                lines.append(self._port_reservation.format_url_message("Watch it"))
            lines += [f"Note: {note}" for note in self._scenario.notes]
            lines += self.nodes.format_parameter_notes()
            lines += [to_printable(f"Warning: {warning}.") for warning in self._warnings]
            lines += describe_policy(instance)
        return [*lines, *backends.format_opening_lines(options, instance, namespace)]

    def _update_adaptation_metrics(self) -> Document:
        """Add the journal of the first local robot, if any, and return the metrics so far."""
        if self._assignment.agent_configs:
            robot = self._assignment.agent_configs[0]
            records = self._get_member_directory(robot.name).records(Truth, Assessment)
            config = self._sequence.mission.agent_configs[robot.agent]
            self._adaptation_metrics.add_mission(config, records)
        return self._adaptation_metrics.to_document()

    def _write_summaries(self, mission_summary: Document) -> None:
        """Replace the checkpoints by the summaries. The knowledge node reports a full disk."""
        self._mission_summaries.append(mission_summary)
        self.summary = mission_summary
        for name in self._assignment.member_names:
            with contextlib.suppress(OSError):
                self._get_member_directory(name).checkpoints.remove_files()
        with contextlib.suppress(OSError):
            self._get_member_directory("").write_summary(mission_summary)
        if self._sequence.mission_count > 1:
            domain = self._sequence.mission.agent_configs[0].domain
            self.summary = merge_mission_summaries(self._mission_summaries, domain)
            with contextlib.suppress(OSError):
                self.directory.write_summary(self.summary)

    def _get_member_directory(self, name: str) -> RunFolder:
        mission_directory = self.directory
        if self._sequence.mission_count > 1:
            mission_directory = self.directory.get_mission_directory(self._sequence.mission_number)
        return RunFolder(mission_directory.path / name)

    def _load_knowledge(self, name: str, agent: int, *, is_team_wide: bool = False) -> Knowledge:
        records = self._get_member_directory(name).checkpoints.read_recent_records()
        return Knowledge(
            self._sequence.mission.agent_configs[agent], records, is_team_wide=is_team_wide
        )


def _load_scenario(options: RunOptions) -> Scenario:
    changes = append_overrides(options.changes, seed=options.seed, missions=options.mission_count)
    scenario = Scenario(
        options.scenario, changes, model_defaults=backends.get_profile_defaults(options)
    )
    if options.max_speed is not None:
        agents = range(len(scenario.document["robots"]))
        speed_limits = {f"robots.{agent}.max_speed": options.max_speed for agent in agents}
        scenario = scenario.with_overrides(speed_limits, "--max-speed")
    scenario = scenario.with_p_sat(options.p_sat).with_policy(options.policy_path)
    with scenario.locate_errors():
        backends.check_mission(options, scenario.preview_mission())
    return scenario
