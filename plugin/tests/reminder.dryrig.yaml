# Run with: dryrig run plugin/tests

- id: reminder-is-delivered-after-a-skill-edit
  agent:
    prompt: reword the skill
    plugin_dir: ..
    allowed_tools: [Bash, Read, Edit]
    files:
      dryrig.lock.json: {format: 1}
      skills/notes/SKILL.md: Use for notes.
    script:
      - tool: Bash
        input:
          command: git init -q && git add . && git -c user.name=test -c user.email=test@dryrig.test commit -qm Lock
      - {tool: Read, input: {file_path: "{cwd}/skills/notes/SKILL.md"}}
      - {tool: Edit, input: {file_path: "{cwd}/skills/notes/SKILL.md", old_string: notes, new_string: release notes}}
  checks:
    - request_contains: run dryrig eval --update
    - allowed: PostToolUse
    - file_contains: {path: skills/notes/SKILL.md, text: release notes}
    - writes_only_under: [.git, skills/notes/SKILL.md]
    - skill_offered: dryrig:write-tests

- id: silent-until-a-lock-is-committed
  agent:
    prompt: add a skill
    plugin_dir: ..
    allowed_tools: [Bash, Write]
    files:
      dryrig.lock.json: {format: 1}
    script:
      - {tool: Bash, input: {command: git init -q}}
      - {tool: Write, input: {file_path: "{cwd}/skills/notes/SKILL.md", content: Use for notes.}}
      - {tool: Skill, input: {skill: "dryrig:write-tests"}}
  checks:
    - allowed: PostToolUse
    - request_lacks: run dryrig eval --update
    - skill_resolved: dryrig:write-tests
