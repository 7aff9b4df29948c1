"""The commands that the docs give, so that tests can run them as they are written."""

import re

from .cache import CHECKOUT


def blocks(text):
    """The commands of each sh block, with their comments."""
    found = re.findall(r"```sh\n(.*?)\n *```", text, re.DOTALL)
    return [[line.strip() for line in re.split(r"(?<!\\)\n", block)] for block in found]


def page(name):
    return blocks((CHECKOUT / name).read_text())


def commands(name):
    return [command for block in page(name) for command in block]
