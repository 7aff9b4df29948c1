"""Reads the two settings of the PCI bus that slow or break direct traffic between devices: ACS and the IOMMU's mode."""

from __future__ import annotations

from .._system.host import PCI_DEVICES, Host
from .._types import PciSettings

# From Linux's include/uapi/linux/pci_regs.h. The extended capabilities are a chain that starts where the plain configuration ends.
FIRST_EXTENDED, ACS_ID, ACS_CONTROL = 0x100, 0x0D, 6
# Request redirect, completion redirect and egress control: the bits that drivers/pci/p2pdma.c takes for a detour through the CPU.
REDIRECTING = 0x04 | 0x08 | 0x20


def is_guest(host: Host) -> bool:
    """Tell whether this is a virtual machine, whose PCI bus is made up."""
    return "hypervisor" in host.read("/proc/cpuinfo").split() or host.exists("/sys/hypervisor/type")


def _redirects(host: Host, bridge: str) -> bool | None:
    """None if the bridge does not tell. The kernel shows only the first 64 bytes to a user other than root."""
    config = f"{PCI_DEVICES}/{bridge}/config"
    if host.register(config, FIRST_EXTENDED - 4, 4) is None:
        return None
    offset, seen = FIRST_EXTENDED, set()
    while offset >= FIRST_EXTENDED and offset not in seen:  # A bridge that is gone answers with all bits set, which is a loop.
        seen.add(offset)
        header = host.register(config, offset, 4) or 0
        if header & 0xFFFF == ACS_ID:
            return bool((host.register(config, offset + ACS_CONTROL, 2) or 0) & REDIRECTING)
        offset = header >> 20 & 0xFFC
    return False


def _acs(host: Host, addresses: list[str]) -> dict[str, list[str]] | None:
    """The root port is left out, since what reaches it has reached the CPU anyway."""
    above = {address: host.pci_way(address)[1:-1] for address in addresses}
    redirects = {bridge: _redirects(host, bridge) for bridges in above.values() for bridge in bridges}
    if None in redirects.values():
        return None
    found = {address: [bridge for bridge in bridges if redirects[bridge]] for address, bridges in above.items()}
    return {address: bridges for address, bridges in found.items() if bridges}


def _iommu(host: Host, addresses: list[str]) -> str:
    """The types are those of iommu_group_show_type in Linux's drivers/iommu/iommu.c."""
    groups = [f"{PCI_DEVICES}/{address}/iommu_group" for address in addresses]
    types = {host.read(f"{group}/type") for group in groups if host.exists(group)}
    if not types:
        return "off"
    if any(each.startswith("DMA") for each in types):
        return "translated"
    return "passthrough" if types == {"identity"} else "unknown"


def read(host: Host, addresses: list[str]) -> PciSettings | None:
    """Return the settings for the cards at these addresses. A guest cannot see those that count."""
    if not addresses or is_guest(host):
        return None
    return {"acs": _acs(host, addresses), "iommu": _iommu(host, addresses)}
