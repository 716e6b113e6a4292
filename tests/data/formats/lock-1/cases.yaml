id: notes
trials: 2
trigger:
  plugin_dir: .
  skill: demo:notes
  prompts: [write the release notes, say hello]
  irrelevant_prompts: [fix this typo]
  min_recall: 0.5
  max_false_positive: 0
  sandbox: false
  settings:
    hooks: {SessionStart: [{hooks: [{type: command, command: "sh {here}/rule.sh"}]}]}
checks:
  - request_contains: rule-41
