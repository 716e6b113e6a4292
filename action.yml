name: dryrig
description: Audit a plugin, show what a change does to it, run dryrig's cases, and publish the result.

# Inputs reach the shell only as variables, never as text of a script.
inputs:
  plugin:
    description: The folder of a plugin, project or marketplace to audit and diff. If empty, only the cases run.
    default: ""
  cli:
    description: With `plugin`, the agent CLI that is installed, and that the audit and the diff use. claude or codex.
    default: claude
  audit:
    description: With `plugin`, block (an error fails the job), strict (so does a warning), warn or skip.
    default: block
  block-on:
    description: With `plugin`, what in the diff fails the job. Any of changes, loosening and undecided.
    default: ""
  base:
    description: With `plugin`, the revision or source to compare with. By default, the one that the event gives.
    default: ""
  deps:
    description: With `plugin`, whether to run `dryrig deps` first.
    default: "true"
  command:
    description: run, eval or merge.
    default: run
  paths:
    description: Files and folders, one on a line, with * allowed. By default, all cases of the project.
    default: ""
  args:
    description: Further options, such as `--trials 3`. They are split at white space, and quotes mean nothing.
    default: ""
  gate:
    description: warn, block, stable or stable:N. By default the one in dryrig.toml, or else block.
    default: ""
  history:
    description: The name under which the default branch's runs are cached, for the baseline and the gate. Empty for none.
    default: ${{ github.job }}
  publish:
    description: Whether to write the summary and the comment, and to send the run to Slack and Xano.
    default: "true"
  name:
    description: Gives this job a pull-request comment of its own.
    default: ""
  github-token:
    description: For the comment, and to fetch the base of the diff. Empty for no comment.
    default: ${{ github.token }}
  slack-webhook:
    description: The URL of a Slack incoming webhook.
    default: ""
  xano-token:
    description: A Metadata API token, for the results table under [xano].
    default: ""
  working-directory:
    description: The folder that holds dryrig.toml.
    default: .
  extras:
    description: Extras to install, such as `claude,postgres`.
    default: ""
  sandbox:
    description: Whether to set up bubblewrap. With `auto`, it is for `plugin`, and if `extras` has claude or codex.
    default: auto
  python-version:
    description: The Python that dryrig runs on. The job's own is left alone.
    default: "3.12"

outputs:
  run:
    description: The name of the run's folder, in .dryrig/runs.
    value: ${{ steps.cases.outputs.run }}
  reports:
    description: The folder with the JSON, Markdown, JUnit and HTML reports.
    value: ${{ steps.base.outputs.reports || steps.cases.outputs.reports }}
  diff:
    description: With `plugin`, the diff's verdict. changed, unchanged, undecided, skipped or error.
    value: ${{ steps.plugin.outputs.diff }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - name: Install dryrig
      id: install
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.extras }}
        CLI: ${{ inputs.plugin != '' && inputs.cli || '' }}
      run: |
        case $CLI in
          "") ;;
          claude | codex) EXTRAS=${EXTRAS:+$EXTRAS,}$CLI ;;
          *) echo "::error::The input 'cli' is claude or codex."; exit 2 ;;
        esac
        echo "project=$PWD" >>"$GITHUB_OUTPUT"
        "$PYTHON" -I -m venv --without-pip "$RUNNER_TEMP/dryrig"
        cd "$GITHUB_ACTION_PATH"
        "$PYTHON" -m pip --python "$RUNNER_TEMP/dryrig/bin/python" install --quiet \
          --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

    - name: Set up the sandbox
      if: >-
        inputs.sandbox == 'true' || (inputs.sandbox == 'auto' &&
        (inputs.plugin != '' || contains(inputs.extras, 'claude') || contains(inputs.extras, 'codex')))
      shell: bash
      run: |
        # Whatever fails here, the cases still run: dryrig refuses those that need the sandbox, and gives the remedy.
        as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi; }
        if ! command -v bwrap >/dev/null; then
          as_root apt-get update -qq || true
          as_root apt-get install -y -qq --no-install-recommends bubblewrap ||
            echo "::warning::bubblewrap could not be installed, so no case can run in the sandbox."
        fi
        # Ubuntu forbids the user namespaces that bubblewrap needs. GitHub throws its own machines away after the job.
        setting=kernel.apparmor_restrict_unprivileged_userns
        if [ "$(sysctl -n "$setting" 2>/dev/null)" = 1 ]; then
          { [ "$RUNNER_ENVIRONMENT" = github-hosted ] && as_root sysctl -q -w "$setting=0"; } ||
            echo "::warning::$setting is 1 on this runner, so bubblewrap works only if it has an AppArmor profile."
        fi

    # Only this step and the reports have the token, and they run none of the plugin's code.
    # -P keeps the checkout off Python's path.
    - name: Fetch the base of the change
      id: base
      if: inputs.plugin != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_PLUGIN: ${{ inputs.plugin }}
        INPUT_CLI: ${{ inputs.cli }}
        INPUT_AUDIT: ${{ inputs.audit }}
        INPUT_BLOCK_ON: ${{ inputs.block-on }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_DEPS: ${{ inputs.deps }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_NAME: ${{ inputs.name }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
        GH_TOKEN: ""
      run: |
        "$RUNNER_TEMP/dryrig/bin/python" -P -m dryrig.integrations.action prepare

    - name: Audit the plugin, and diff it
      id: plugin
      if: inputs.plugin != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        JOB: ${{ steps.base.outputs.job }}
        GITHUB_TOKEN: ""
        GH_TOKEN: ""
      run: |
        "$RUNNER_TEMP/dryrig/bin/python" -P -m dryrig.integrations.action check "$JOB"

    - name: Restore earlier runs
      id: restore
      if: inputs.history != ''
      uses: actions/cache/restore@v5
      with:
        path: |
          ${{ steps.install.outputs.project }}/.dryrig/runs
          ${{ steps.install.outputs.project }}/.dryrig/store.sqlite
        key: dryrig/${{ inputs.history }}/${{ inputs.name }}/${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: dryrig/${{ inputs.history }}/${{ inputs.name }}/

    - name: Run the cases
      id: cases
      if: steps.plugin.outputs.cases != 'none'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        DRYRIG_COMMAND: ${{ inputs.command }}
        DRYRIG_PATHS: ${{ inputs.paths }}
        DRYRIG_ARGS: ${{ inputs.args }}
        DRYRIG_GATE: ${{ inputs.gate }}
        PLUGIN_REPORTS: ${{ steps.base.outputs.reports }}
      run: |
        if [ -n "$PLUGIN_REPORTS" ]; then unset GITHUB_TOKEN GH_TOKEN; fi
        case $DRYRIG_COMMAND in
          run | eval | merge) ;;
          *) echo "::error::The input 'command' is run, eval or merge."; exit 2 ;;
        esac
        read -r -d '' -a options <<<"$DRYRIG_ARGS" || true
        if [ -n "$DRYRIG_GATE" ]; then options+=(--gate "$DRYRIG_GATE"); fi
        IFS=$'\n'
        # shellcheck disable=SC2206
        paths=($DRYRIG_PATHS)
        reports=${PLUGIN_REPORTS:-$(mktemp -d "$RUNNER_TEMP/dryrig-reports-XXXXXX")}

        # A model's words are in the log, and must not be taken for workflow commands.
        resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$resume"
        status=0
        "$RUNNER_TEMP/dryrig/bin/dryrig" "$DRYRIG_COMMAND" --baseline latest "${options[@]}" \
          --output "$reports" -- "${paths[@]}" 2>&1 || status=$?
        echo "::$resume::"

        # Named by its report: after a run that could not start, the latest one would be from the cache.
        run=$(find "$reports" -name 'harness-results-*.json' | sed 's/.*harness-results-//; s/\.json$//')
        printf 'status=%s\nrun=%s\nreports=%s\n' "$status" "$run" "$reports" >>"$GITHUB_OUTPUT"

    # Also after a step that failed, or the comment on an earlier commit would stay.
    - name: Report on the plugin
      id: report
      if: ${{ !cancelled() && steps.base.outputs.job != '' }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        JOB: ${{ steps.base.outputs.job }}
        RUN: ${{ steps.cases.outputs.run }}
        RUN_STATUS: ${{ steps.cases.outputs.status }}
        PUBLISH: ${{ inputs.publish }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
        GH_TOKEN: ""
      run: |
        "$RUNNER_TEMP/dryrig/bin/python" -P -m dryrig.integrations.action report "$JOB"

    - name: Put the checkout's credentials back
      if: always() && steps.base.outputs.job != ''
      shell: bash
      env:
        JOB: ${{ steps.base.outputs.job }}
      run: |
        "$RUNNER_TEMP/dryrig/bin/python" -P -m dryrig.integrations.action restore "$JOB"

    - name: Publish
      if: >-
        steps.cases.outputs.run != '' && inputs.publish == 'true' &&
        (inputs.plugin == '' || inputs.slack-webhook != '' || inputs.xano-token != '')
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        RUN: ${{ steps.cases.outputs.run }}
        NAME: ${{ inputs.name }}
        PLUGIN: ${{ inputs.plugin }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
        GH_TOKEN: ""
        GIVEN_WEBHOOK: ${{ inputs.slack-webhook }}
        GIVEN_XANO_TOKEN: ${{ inputs.xano-token }}
      run: |
        # The report on the plugin already has the cases.
        if [ -n "$PLUGIN" ]; then unset GITHUB_TOKEN GITHUB_STEP_SUMMARY; fi
        export SLACK_WEBHOOK_URL=${GIVEN_WEBHOOK:-$SLACK_WEBHOOK_URL} XANO_TOKEN=${GIVEN_XANO_TOKEN:-$XANO_TOKEN}
        "$RUNNER_TEMP/dryrig/bin/dryrig" publish "$RUN" --baseline latest --name "$NAME" ||
          echo "::warning::dryrig could not publish everywhere. The log of the step says why."

    - name: Keep the last 30 runs
      id: keep
      if: >-
        steps.cases.outputs.run != '' && inputs.history != '' && !startsWith(github.event_name, 'pull_request') &&
        (github.event_name == 'schedule' || github.ref_name == github.event.repository.default_branch)
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: |
        runs=(.dryrig/runs/*/)
        if [ "${#runs[@]}" -gt 30 ]; then rm -rf -- "${runs[@]:0:${#runs[@]}-30}"; fi

    - name: Save them
      if: steps.keep.outcome == 'success'
      uses: actions/cache/save@v5
      with:
        path: |
          ${{ steps.install.outputs.project }}/.dryrig/runs
          ${{ steps.install.outputs.project }}/.dryrig/store.sqlite
        key: ${{ steps.restore.outputs.cache-primary-key }}

    - name: Apply the gate
      shell: bash
      env:
        STATUS: ${{ steps.report.outputs.status || steps.cases.outputs.status }}
      run: exit "$STATUS"
