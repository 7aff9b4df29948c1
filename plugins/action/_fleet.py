# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Takes one step for the whole fleet. "step: rollout.approve" is the function approve in plugin_utils/_steps/rollout.py."""

from __future__ import annotations

from ..plugin_utils._ansible.flow_action import FlowAction, run_folder
from ..plugin_utils._ansible.performing import Options
from ..plugin_utils._ansible.variables import evaluate
from ..plugin_utils._fleet.play import Play
from ..plugin_utils._steps.taking import take


class ActionModule(FlowAction):
    def _keyword(self, name: str) -> str:
        return str(self._templar.template(getattr(self._task.get_play(), name)))

    def _hosts_without_limit(self) -> list[str]:
        pattern, inventory = self._templar.template(self._task.get_play().hosts), self._task.get_variable_manager()._inventory
        return [host.name for host in inventory.get_hosts(pattern, ignore_limits=True, ignore_restrictions=True)]

    def act(self) -> Options:
        options = dict(self._task.args)
        play = Play(
            folder=run_folder(),
            variables=self.variables,
            evaluate=lambda name: evaluate(name, self.variables, self._templar),
            execute=self.call,
            loader=self._loader,
            keyword=self._keyword,
            hosts_without_limit=self._hosts_without_limit,
            check_mode=bool(self._task.check_mode),
            shows_diff=bool(self._task.diff),
            tags=self._task.tags,
            is_on_controller=str(self._connection.transport).rpartition(".")[2] == "local",
        )
        return take(options.pop("step"), play, **options)
