"""junit.xml: a suite for each node, with a case for the node, for each device and for each further version."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ...module_utils._node.evidence import problems_of
from ...module_utils._problems import errors, status_of
from ...module_utils._system.diagnosis import printable
from ...module_utils._system.probing import label
from ...module_utils._types import DeviceResult, Problem
from .._state.records import ReportEntry
from . import entries

# Status -> the element that marks a case which did not pass.
OUTCOMES = {"fail": "failure", "unreachable": "error", "untested": "skipped"}
# Attribute of a suite -> the element that it counts.
COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def _add_case(suite: Element, name: str, status: str, problems: list[Problem], output: str = "") -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=printable(name))
    details = [
        printable(f"{each['severity']} {each['code']} ({each['category']}): {each['message']}. {each['remedy']}") for each in problems
    ]
    if status in OUTCOMES:
        code, message = status, status
        if problems:
            worst = (errors(problems) or problems)[0]
            code, message = worst["code"], worst["message"]
        SubElement(case, OUTCOMES[status], type=code, message=printable(message)).text = "\n".join(dict.fromkeys(details))
        return
    lines = [output, *details] if output else details
    if lines:
        SubElement(case, "system-out").text = "\n".join(lines)


def _add_device(suite: Element, device: DeviceResult, node_problems: list[Problem]) -> None:
    """Add a device's case, with the problems that name it. A failed device that none names gets the node's errors."""
    name = label(device) if device["device"] else str(device["pci_address"])
    problems = problems_of(device, node_problems)
    if not problems and device["status"] == "fail":
        problems = errors(node_problems)
    rates = [f"{number_format} {rate:g} TFLOP/s" for number_format, rate in device["matmul_tflops"].items()]
    if "training" in device:
        rates.append(f"training {device['training']['tokens_per_second']:.0f} tokens/s")
    left_out = [printable(f"Left out: {part}: {why}") for part, why in device.get("left_out", {}).items()]
    _add_case(suite, name, device["status"], problems, "\n".join([", ".join(rates), *left_out]))


def render(nodes: dict[str, ReportEntry], shared: list[Problem]) -> str:
    root = Element("testsuites", name="torchyard")
    if shared:
        suite = SubElement(root, "testsuite", name="(cluster)")
        _add_case(suite, "run", status_of(shared), shared)
    for host, node in nodes.items():
        suite = SubElement(root, "testsuite", name=printable(host), timestamp=node["checked_at"].rstrip("Z"))
        _add_case(suite, "node", node["status"], node["problems"])
        for device in node["devices"]:
            _add_device(suite, device, node["problems"])
        for name, version in entries.other_versions(node).items():
            _add_case(suite, f"version {name}", version["status"], version["problems"])

    for element in (root, *root):
        for attribute, tag in COUNTS.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=False) + "\n"
