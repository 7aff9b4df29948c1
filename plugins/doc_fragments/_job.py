# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  job: {description: Names the work. A call with the same name attends to it instead of starting it again., type: str, required: true}
  patience: {description: Seconds to wait for the work before answering with its progress., type: int, required: true}
"""
