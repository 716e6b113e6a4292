# Copy to .github/workflows/, and replace OWNER/dryrig@COMMIT with where your copy of dryrig is.
# Each night is compared with the night before. With slack_when = "changes" under [publish], a quiet one posts nothing.
name: dryrig drift

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: dryrig-drift

jobs:
  drift:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - id: dryrig
        uses: OWNER/dryrig@COMMIT
        with:
          args: --trials 5 # enough to tell a change from noise
          gate: warn
          github-token: ""
          slack-webhook: ${{ secrets.SLACK_WEBHOOK_URL }}
          xano-token: ${{ secrets.XANO_TOKEN }}
        env:
          PIPELINE_TOKEN: ${{ secrets.PIPELINE_TOKEN }} # whatever dryrig.toml reads
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.dryrig.outputs.run }}
        with:
          name: dryrig-reports
          path: ${{ steps.dryrig.outputs.reports }}
