# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  job:
    description: Internal. It names the work, so that a later call waits for the same work.
    type: str
  wait:
    description: Internal. The seconds to wait for the work before answering with its progress.
    type: int
    default: 0
"""

    PROGRESS = r"""
options:
  progress_interval:
    description: Seconds between the lines that say how far the work has come.
    type: int
    default: 15
  progress_dir:
    description:
      - A folder on the controller through which the task's hosts take turns, so that together they print one line in
        each interval. If left out, each host prints its own.
    type: str
"""
