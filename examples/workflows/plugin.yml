# Copy to .github/workflows/, and replace OWNER/dryrig@COMMIT with where your copy of dryrig is.
# It audits the plugin, comments with what the pull request changes in its behaviour, and runs its cases.
name: dryrig

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read
  pull-requests: write

# So that the comment of an older commit cannot replace that of a newer one.
concurrency:
  group: dryrig-plugin-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  plugin:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - id: dryrig
        uses: OWNER/dryrig@COMMIT
        with:
          plugin: . # the folder of the plugin, project or marketplace
          gate: block # any case that does not pass fails the job, as does an error in the audit
          # block-on: loosening, undecided # without this, the diff only informs
          history: ""
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.dryrig.outputs.reports }}
        with:
          name: dryrig-reports
          path: ${{ steps.dryrig.outputs.reports }}
