"""junit.xml: a suite for each node, with a case for the node and one for each device."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ...module_utils._problems import errors
from ...module_utils._system.numbers import Record
from ...module_utils._system.probing import label
from .text import printable

OUTCOMES = {"fail": "failure", "unreachable": "error", "untested": "skipped"}
COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def _case(suite: Element, name: str, status: str, problems: list[Record], output: str = "") -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=printable(name))
    details = "\n".join(printable(f"{each['severity']} {each['code']}: {each['message']}. {each['remedy']}") for each in problems)
    if status in OUTCOMES:
        first = next(iter(errors(problems) or problems), {"code": status, "message": status})
        SubElement(case, OUTCOMES[status], type=first["code"], message=printable(first["message"])).text = details
    elif details or output:
        SubElement(case, "system-out").text = "\n".join(filter(None, (output, details)))


def render(nodes: dict[str, Record], shared: list[Record]) -> str:
    root = Element("testsuites", name="torchyard")
    if shared:
        _case(SubElement(root, "testsuite", name="(cluster)"), "run", "fail" if errors(shared) else "warn", shared)
    for host, node in nodes.items():
        suite = SubElement(root, "testsuite", name=printable(host), timestamp=node["checked_at"].rstrip("Z"))
        _case(suite, "node", node["status"], node["problems"])
        for device in node["devices"]:
            name = label(device) if device["device"] else device["pci_address"]
            own = [each for each in node["problems"] if name in each["message"]] or errors(node["problems"]) * (device["status"] == "fail")
            _case(suite, name, device["status"], own, ", ".join(f"{key} {rate:g} TFLOP/s" for key, rate in device["matmul_tflops"].items()))
    for element in (root, *root):
        element.attrib.update({key: str(sum(1 for _found in element.iter(tag))) for key, tag in COUNTS.items()})
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=False) + "\n"
