id: notes-triggers-locally
trials: 2
trigger:
  plugin_dir: ../my-plugin
  skill: demo:notes
  prompts:
    - Write the release notes.
    - Can you prepare release notes for this version?
    - What changed since the last tag?
  irrelevant_prompts:
    - What is the capital of France?
    - What colour is the sky?
  min_recall: 0  # It only measures.
  stop_at_selection: true
  # The CLI's usual request is longer than this model's context.
  cli_args: [--system-prompt, Use the Skill tool when a skill fits the request., --tools, Skill]
  env:
    CLAUDE_CODE_DISABLE_BUNDLED_SKILLS: 1
    CLAUDE_CODE_ATTRIBUTION_HEADER: 0
    CLAUDE_CODE_MAX_OUTPUT_TOKENS: 60
