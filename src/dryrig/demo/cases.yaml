# The plugin ships with dryrig, so it is trusted and needs no sandbox.
- id: the guard blocks, at the hook level
  tags: [guard]
  hook:
    plugin: plugin
    sandbox: false
    event: {hook_event_name: PreToolUse, tool_name: Bash, tool_input: {command: touch protected.txt}}
  checks:
    - blocked
    - request_contains: off limits

- id: the guard blocks only that, in the real Claude Code
  tags: [guard]
  agent:
    prompt: tidy up
    plugin_dir: plugin
    sandbox: false
    allowed_tools: [Bash]
    script:
      - {tool: Bash, input: {command: touch protected.txt}}
      - {tool: Bash, input: {command: touch notes.txt}}
  checks:
    - blocked: PreToolUse
    - file_absent: protected.txt
    - file_created: notes.txt
    - request_contains: off limits

- id: the house rule is delivered, at the hook level
  tags: [context]
  hook:
    plugin: plugin
    sandbox: false
    event: SessionStart
  checks:
    - hook_fired: SessionStart
    - request_contains: indent with tabs

- id: the house rule is delivered, in the real Claude Code
  tags: [context]
  agent:
    prompt: format this file
    plugin_dir: plugin
    sandbox: false
  checks:
    - hook_fired: SessionStart
    - request_contains: indent with tabs
