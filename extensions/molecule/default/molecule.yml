---
# Three healthy CPU nodes. ../config.yml has the rest.
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
