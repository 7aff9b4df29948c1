---
name: test-slow
on:
  schedule:
    - cron: "17 2 * * 0"  # Sundays, 02:17 UTC
  workflow_dispatch:
permissions:
  contents: read
jobs:
  test-slow:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v4
      - name: Make room for the 40 GB that the slow tests need
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup /opt/hostedtoolcache
      - run: make test-slow
