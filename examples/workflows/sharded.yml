# Copy to .github/workflows/, and replace OWNER/dryrig@COMMIT with where your copy of dryrig is.
name: dryrig in shards

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: OWNER/dryrig@COMMIT
        with:
          args: --shard ${{ matrix.shard }}/4
          gate: warn # only the merged run is judged, kept and published
          history: ""
          publish: false
        env:
          PIPELINE_TOKEN: ${{ secrets.PIPELINE_TOKEN }} # whatever dryrig.toml reads
      - uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: .dryrig/runs
          include-hidden-files: true
          overwrite: true

  merged:
    needs: shard
    if: ${{ !cancelled() }} # a skipped job would count as a passed check
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
          merge-multiple: true
      - uses: OWNER/dryrig@COMMIT
        with:
          command: merge
          paths: ${{ runner.temp }}/shards/*
          gate: block
