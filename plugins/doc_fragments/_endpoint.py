# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  registry:
    type: dict
    suboptions:
      address:
        description: Where the registry is, as C([http://]host[:port][/prefix]). It must be given.
        type: str
      ca_cert:
        description: The text of the PEM certificate of its CA, if the host does not trust that already.
        type: str
      cert_dir:
        description: A folder on the host with its CA and a client certificate, for skopeo. It replaces C(ca_cert).
        type: str
      username:
        description: The user to log in as.
        type: str
      password:
        description:
          - That user's password or token.
          - Ansible blanks it wherever it occurs in a result. Give C(auth) instead if it may be part of a name or digest.
        type: str
      auth:
        description: C(username:password) in base64, in place of those two.
        type: str
"""
