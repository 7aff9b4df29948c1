---
# One simulated node of each vendor. None can compute, so each must fail. ../config.yml has the rest.
scenario:
  test_sequence: [create, prepare, converge, idempotence, verify, destroy]
