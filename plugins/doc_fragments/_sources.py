# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  upstreams:
    description:
      - Registries to fetch images from, or the login and CA for an image's own registry.
      - An image is looked for, under its own repository, at each entry whose C(host) is left out or is the image's, in
        order. If no entry names its host, it is looked for at that host itself last.
      - Only a registry that lacks the image is passed over. Any other error is a failure, except with C(omnia).
      - Quay answers alike for a repository that it lacks and one that it hides, so it is passed over for both.
    type: list
    elements: dict
    default: []
    suboptions:
      host:
        description: The host in the names of the images that this entry is for, such as V(docker.io). All if left out.
        type: str
      omnia:
        description:
          - Whether this is the registry that Dell Omnia runs. Without C(address), it is the one on this host, if any.
          - It is passed over after any error, and if it lacks a platform. It does not count as naming its C(host).
        type: bool
        default: false
      address:
        description: Where the registry is, as C([http://]host[:port][/prefix]). If left out, it is C(host).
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
  proxy:
    description:
      - The URL of a proxy, such as V(http://proxy:3128). Only the last place in which an image is looked for is
        reached through it.
    type: str
  no_proxy:
    description: Hosts that are reached without the proxy.
    type: list
    elements: str
    default: []
  retries:
    description: How many more times to try after a passing fault, such as a broken connection.
    type: int
    default: 3
"""
