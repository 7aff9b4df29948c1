# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  hub: {description: The shared folder., type: str, required: true}
  sources:
    description: Where packages come from.
    type: dict
    required: true
    suboptions:
      channels: {description: conda's channels., type: list, elements: str}
      conda_program: {description: The solver to use., type: str}
      pip: {description: The variables that name pip's index and wheel folder., type: dict}
      proxy: {description: A proxy's URL., type: str}
      no_proxy: {description: Hosts that go around it., type: str}
  scripts: {description: Name and text of the scripts that run in a build., type: dict, required: true}
  options: {description: 'The temporary folder, the timeout and the like.', type: dict, required: true}
"""
