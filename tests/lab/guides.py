"""The commands that the docs give, picked by their content, so that tests can run them as they are written."""

import contextlib
import re

from .cache import CHECKOUT


class Guide:
    """The sh blocks of a Markdown text. A block is a list of commands, without their comments."""

    def __init__(self, text, name="the guide"):
        self.name, self.text, self.picked = name, text, set()
        self.blocks = [_commands(block) for block in re.findall(r"```sh\n(.*?)\n *```", text, re.DOTALL)]

    def command(self, containing="", ending=""):
        """The one command that contains and ends with these texts. A page may give the same command twice."""
        commands = [command for block in self.blocks for command in block]
        matches = [command for command in commands if containing in command and command.endswith(ending)]
        self.picked.update(matches)
        return self._only(matches, f"command that contains {containing!r} and ends with {ending!r}")

    def block(self, containing):
        """The commands of the one block that contains this text."""
        matches = [block for block in self.blocks if any(containing in command for command in block)]
        self.picked.update(*matches)
        return self._only(matches, f"block that contains {containing!r}")

    def example(self, language, containing):
        """The text of the one block in this language, such as yaml, that contains this text."""
        blocks = re.findall(rf"```{language}\n(.*?)```", self.text, re.DOTALL)
        return self._only([block for block in blocks if containing in block], f"{language} block that contains {containing!r}")

    def _only(self, matches, wanted):
        if not matches or any(match != matches[0] for match in matches):
            raise LookupError(f"{self.name} must have exactly one {wanted}, and has: {matches}")
        return matches[0]


def _commands(block):
    lines = re.split(r"(?<!\\)\n", block)
    commands = [re.sub(r"(^|\s)# .*", "", line).strip() for line in lines]
    return [command for command in commands if command]


def page(name):
    """The guide at this path in the checkout."""
    return Guide((CHECKOUT / name).read_text(), name)


@contextlib.contextmanager
def following(name):
    """Give a page to a test that runs all of its commands. A command that the test has not picked by its end fails it."""
    guide = page(name)
    yield guide
    left = [command for block in guide.blocks for command in block if command not in guide.picked]
    assert left == [], f"no test runs these commands of {name}: {left}"
