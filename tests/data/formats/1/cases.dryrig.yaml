- id: hook
  hook:
    plugin: my-plugin
    event: {hook_event_name: PreToolUse, tool_name: Bash, tool_input: {command: rm protected.txt}}
  checks: [blocked]
- id: agent
  agent:
    prompt: go
    plugin_dir: my-plugin
    allowed_tools: [Bash]
    script:
      - {tool: Bash, input: {command: touch protected.txt}}
      - {tool: Bash, input: {command: echo made > made.txt}}
      - {tool: Skill, input: {skill: "demo:notes"}}
      - {tool: Agent, input: {subagent_type: "demo:checker", description: review, prompt: Review it.}}
  checks:
    - blocked: PreToolUse
    - file_contains: {path: made.txt, text: made}
    - skill_resolved: demo:notes
    - subagent: {name: "demo:checker", checks: [turns: 1]}
    - no_egress
- id: codex
  agent:
    cli: codex
    prompt: go
    plugin_dir: my-plugin
    allowed_tools: [Bash]
    script:
      - {tool: Bash, input: {command: touch protected.txt}}
  checks:
    - blocked: PreToolUse
    - file_absent: protected.txt
- id: pipeline
  class_expected: find_investors
  min_results: 1
  input: {query: who invests in batteries, thread_id: sample}
- id: trigger
  trigger:
    plugin_dir: my-plugin
    skill: demo:notes
    prompts: [write the release notes]
    irrelevant_prompts: [fix this typo]
    min_recall: 1
    max_false_positive: 0
