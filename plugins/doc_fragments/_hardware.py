# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  vendor:
    description: Whose accelerators the node has. V(auto) detects that, and V(cpu) overlooks all cards.
    type: str
    default: auto
    choices: [auto, nvidia, amd, gaudi, cpu]
  ignore_devices:
    description: PCI addresses of cards to overlook, such as V(0000:19:00.0) or V(19:00.0).
    type: list
    elements: str
    default: []
  detect_timeout:
    description: Seconds for each call of a vendor's tool, such as C(nvidia-smi).
    type: int
    default: 60
"""
