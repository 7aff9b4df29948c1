"""Lets a test call the fleet's steps one by one, and answer for the modules itself."""

from plugins.plugin_utils._fleet import handout
from plugins.plugin_utils._fleet.play import Play
from plugins.plugin_utils._settings.reading import Settings
from plugins.plugin_utils._state.run import Run
from plugins.plugin_utils._steps import each_host, taking


def answers(**results):
    """Return a stand-in for the execution of modules, which gives each the result under its name."""
    return lambda module, _options, _pace: results[module]


class Fleet:
    """One use of the role on these hosts. Each further keyword is a setting, without its prefix."""

    def __init__(self, folder, hosts, tags=("all",), **values):
        self.folder = folder
        self.variables = {
            **{f"pytorch_{name}": value for name, value in values.items()},
            **{f"ansible_play_{name}": hosts for name in ("batch", "hosts", "hosts_all")},
            "inventory_hostname": hosts[0],
            "groups": {"all": hosts, "pytorch_nodes": hosts},
            "hostvars": {host: {} for host in (*hosts, "localhost")},
            "ansible_run_tags": tags,
            "ansible_forks": 50,
        }

    def survey(self, host, execute):
        return each_host.survey(self.folder, host, Settings(self.variables.get), execute)

    def take(self, step, execute=None, **options):
        return taking.take(step, Play(self.folder, self.variables, self.variables.get, execute or answers()), **options)

    def carry_out(self, host, module, execute, **options):
        """Do nothing if the host has no orders for the module, as its task would be skipped."""
        if module in self.modules(host):
            return each_host.carry_out(self.folder, host, Settings(self.variables.get), execute, module, **options)
        return None

    def modules(self, host):
        return handout.for_host(self.folder, host)["modules"]

    def needs(self, step):
        return handout.for_run(self.folder)["needs"][step]

    @property
    def run(self):
        return Run.load(self.folder)
