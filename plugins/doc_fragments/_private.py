# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
description:
  - Private to the collection's roles. Its name, options and results may change in any release.
options: {}
attributes:
  check_mode:
    description: Says what it would change, and changes nothing.
    support: full
"""
