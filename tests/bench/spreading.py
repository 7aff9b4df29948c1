"""An image on its way to 32 nodes, with and without replicas, over links that are slower than the lab's cores."""

import contextlib
import statistics

from lab import cluster, images
from lab.site import Site, each, password_of

from plugins.plugin_utils._planning.spreading import copies_in_turn

from .measuring import play, ratio_row

NODES, REPLICAS, MEGABYTES, LINK = 32, 4, 25, "10mbit"
# From the first look at a replica to the end of the last pull.
SPREADING = r"replica|round|wave|Pull |pulls ahead|Note which nodes"


def sent(machine):
    return int(machine.sh("cat /sys/class/net/eth0/statistics/tx_bytes"))


def publish(site, name, megabytes):
    layer = images.random_layer(megabytes)
    cluster.publish(name, [layer])
    site.variables["pytorch_images"] = {"cpu": name}
    return layer


def one_copy(site, name, layer):
    """The seconds in which the capped link carries the image once, as curl finds them."""
    url = f"https://{site.head.address}:5001/v2/docker.io/{name.partition(':')[0]}/blobs/{layer['digest']}"
    curl = f"curl -sfk -u torchyard:{password_of(site.head)} -o /dev/null -w %{{time_total}} {url}"
    return statistics.median(float(site.nodes[0].sh(curl)) for _repeat in range(3))


def spreading(folder):
    with contextlib.closing(Site(folder, [], None)) as site:
        site.head, *replicas = each(lambda number: site.boot(f"source{number}", engine=None), range(1 + REPLICAS))
        site.nodes = each(lambda number: site.boot(f"far{number}", systemd=False), range(NODES))
        site.variables["pytorch_verify_level"], site.others["pytorch_registry_replicas"] = "none", replicas
        publish(site, "lab/warm-up:1", 1)
        play(site)
        each(lambda machine: machine.cap_link(LINK), [site.head, *replicas])

        layer, before = publish(site, "lab/with-replicas:1", MEGABYTES), sent(site.head)
        with_them = play(site)
        copies = (sent(site.head) - before) / len(layer["data"])
        if "replica_failed" in with_them.output:
            raise RuntimeError(f"A replica failed:\n{with_them.output[-4000:]}")
        needed = copies_in_turn(NODES, REPLICAS) * one_copy(site, "lab/with-replicas:1", layer)
        site.others.clear()
        publish(site, "lab/without:1", MEGABYTES)
        without = play(site)

        ours, plain = with_them.seconds_of(SPREADING), without.seconds_of(SPREADING)
        speed = f"{plain / ours:.2f}x as fast ({ours:.3g} against {plain:.3g} s)"
        yield f"Spreading to {NODES} nodes with {REPLICAS} replicas, against none", speed, "at least 2.5x", plain >= 2.5 * ours
        yield ratio_row("The same, over the time that its links need", ours, needed, 1.25)
        yield "Copies that the first registry sends then", f"{copies:.1f}", "at most 4", copies <= 4
        yield "The whole playbooks", f"{with_them.seconds:.3g} against {without.seconds:.3g} s", None, None
        yield "The slowest tasks with replicas", with_them.slowest(), None, None
