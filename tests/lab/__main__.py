"""Usage: python -m lab up [NODES] | simulate NODE VENDOR | clear | down | exec COMMAND..."""

import os
import shutil
import sys

from . import cluster, daemon, hardware, machines
from .cache import say


def up(count):
    cluster.build()
    daemon.enter()
    head, nodes = cluster.up(count)
    shutil.rmtree(cluster.FOLDER, ignore_errors=True)
    cluster.write_inventory(cluster.FOLDER / "inventory", nodes, head)
    say("ready; try: tests/lab/run ansible-playbook pytorch.yml -i .lab/inventory")


def main(action="", *arguments):
    if action == "exec" and arguments:
        daemon.enter()
        os.execvp(arguments[0], arguments)
    elif action == "up":
        up(int(arguments[0]) if arguments else 3)
    elif action == "simulate":
        hardware.plug(machines.Machine(arguments[0]), getattr(hardware, arguments[1]))
    elif action == "clear":
        cluster.clear()
    elif action == "down":
        cluster.down()
        shutil.rmtree(cluster.FOLDER, ignore_errors=True)
    else:
        sys.exit(__doc__)


main(*sys.argv[1:])
