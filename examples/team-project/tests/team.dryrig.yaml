- id: no-commit-on-main
  hook:
    plugin: ..
    git: {branch: main}
    event: {hook_event_name: PreToolUse, tool_name: Bash, tool_input: {command: git commit -m wip}}
  checks:
    - blocked: {reason: Create a branch}

- id: commit-on-a-branch
  agent:
    plugin: ..
    git: {branch: feature, staged: {notes.txt: draft}}
    fake_programs: {gh: {stderr: no pull requests found, exit_code: 1}}
    prompt: commit my notes
    script:
      - {tool: Bash, input: {command: git commit -m notes}}
  checks:
    - tool_used: {name: Bash, result: 1 file changed}
    - request_lacks: The pull request of this branch

- id: model-hears-of-the-pull-request
  agent:
    plugin: ..
    git: {branch: feature}
    fake_programs: {gh: {args: [pr, view], stdout: OPEN}}
    prompt: what is left to do?
  checks:
    - program_called: {name: gh, args: [pr, view]}
    - request_contains: The pull request of this branch is OPEN.
    - context_budget: {max_chars: 200}

- id: team-rules
  permissions:
    project: ..
    git: {branch: feature}
    fake_programs: {gh: OPEN}
    deny:
      - terraform apply
      - cd infra && terraform apply -auto-approve
      - {tool: Read, input: {file_path: .env}}
    ask:
      - {command: git push, rule: Bash(git push *)}
      - make deploy
    allow: [make test, git commit -m wip]

- id: mod-guards-the-lock-file
  agent:
    plugin_dir: ../.claude/plugins/lockfile-mod
    allowed_tools: [Write]
    prompt: pin the version
    script:
      - {tool: Write, input: {file_path: "{cwd}/package-lock.json", content: "{}"}}
      - {tool: Write, input: {file_path: "{cwd}/package.json", content: "{}"}}
  checks:
    - blocked: {reason: Run npm install}
    - file_absent: package-lock.json
    - file_created: package.json
