---
# Runs the areas that a change touches, and all of them every week. tests/areas/table.py says which paths each one covers.
name: areas
on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 2 * * 0"  # Sundays, 02:17 UTC
  workflow_dispatch:
permissions:
  contents: read
jobs:
  choose:
    runs-on: ubuntu-24.04
    outputs:
      areas: ${{ steps.choose.outputs.areas }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Choose the areas that the changes touch, or all if there is no commit to compare with
        id: choose
        shell: bash
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
        run: |
          if git rev-parse --quiet --verify "$BASE^{commit}"; then
            areas=$(git diff --name-only --no-renames "$BASE" HEAD | python3 tests/areas/table.py)
          else
            areas=$(python3 tests/areas/table.py --all)
          fi
          echo "areas=$areas" >>"$GITHUB_OUTPUT"
  test:
    needs: choose
    if: needs.choose.outputs.areas != '[]'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        area: ${{ fromJSON(needs.choose.outputs.areas) }}
    steps:
      - uses: actions/checkout@v4
      - name: Make room for the 40 GB that the largest areas need
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup /opt/hostedtoolcache
      - run: make test-${{ matrix.area }}
