---
# Nothing has to be set. docs/reference/variables.md lists every setting.

# pytorch_catalog: omnia
# pytorch_images:
#   nvidia:
#     - nvcr.io/nvidia/pytorch:25.12-py3
#     - nvcr.io/nvidia/pytorch:23.12-py3

# pytorch_registry_storage: /srv/registry

# pytorch_upstreams:
#   nvcr.io:
#     username: $oauthtoken
#     password: "{{ vault_ngc_api_key }}"
