# Copy to .github/workflows/, and replace OWNER/dryrig@COMMIT with where your copy of dryrig is.
name: dryrig

on:
  push:
    branches: [main] # these runs are the history, and the baseline of every pull request
  pull_request:

permissions:
  contents: read
  pull-requests: write

# So that the comment of an older commit cannot replace that of a newer one.
concurrency:
  group: dryrig-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  fixtures:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - id: dryrig
        uses: OWNER/dryrig@COMMIT
        with:
          gate: stable:50 # warns until 50 fixtures have been stable, then blocks
        env:
          PIPELINE_TOKEN: ${{ secrets.PIPELINE_TOKEN }} # whatever dryrig.toml reads
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.dryrig.outputs.run }}
        with:
          name: dryrig-reports
          path: ${{ steps.dryrig.outputs.reports }}
