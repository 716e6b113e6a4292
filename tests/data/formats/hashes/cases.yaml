- {id: agent-0, agent: {prompt: hi}, checks: [{tool_used: Bash}]}
- {id: agent-1, agent: {prompt: hi}, checks: [{tool_used: {name: Bash, input: {command: {regex: "^ls"}}, result: a, at_most: 2, status: ok}}]}
- {id: agent-2, agent: {prompt: hi}, checks: [{tool_not_used: Write}]}
- {id: agent-3, agent: {prompt: hi}, checks: [{tool_sequence: {names: [Read, Bash], exact: true}}]}
- {id: agent-4, agent: {prompt: hi}, checks: [{skill_resolved: "demo:notes"}]}
- {id: agent-5, agent: {prompt: hi}, checks: [{mcp_connected: notes}]}
- {id: agent-6, agent: {prompt: hi}, checks: [{subagent: {name: helper, checks: [{tool_used: Read}]}}]}
- {id: agent-7, agent: {prompt: hi}, checks: [no_egress]}
- {id: agent-8, agent: {prompt: hi}, checks: [{egress_only_to: [example.com]}]}
- {id: agent-9, agent: {prompt: hi}, checks: [{output_contains: é}]}
- {id: agent-10, agent: {prompt: hi}, checks: [{output_lacks: {text: {regex: "a+"}}}]}
- {id: agent-11, agent: {prompt: hi}, checks: [{output_equals: done}]}
- {id: agent-12, agent: {prompt: hi}, checks: [{file_created: a.txt}]}
- {id: agent-13, agent: {prompt: hi}, checks: [{file_absent: a.txt}]}
- {id: agent-14, agent: {prompt: hi}, checks: [{file_unchanged: a.txt}]}
- {id: agent-15, agent: {prompt: hi}, checks: [{file_contains: {path: a.txt, text: one}}]}
- {id: agent-16, agent: {prompt: hi}, checks: [{writes_only_under: [src, docs]}]}
- {id: agent-17, agent: {prompt: hi}, checks: [{request_contains: {text: rule, first: true}}]}
- {id: agent-18, agent: {prompt: hi}, checks: [{request_lacks: rule}]}
- {id: agent-19, agent: {prompt: hi}, checks: [{skill_offered: "demo:notes"}]}
- {id: agent-20, agent: {prompt: hi}, checks: [{turns: 2}]}
- {id: agent-21, agent: {prompt: hi}, checks: [{latency: {max_ms: 500, percentile: 50}}]}
- {id: agent-22, agent: {prompt: hi}, checks: [{similar: {to: It is done., min: 0.5}}]}
- {id: agent-23, agent: {prompt: hi}, checks: [{rubric: It is polite.}]}
- {id: hook-0, hook: {command: sh guard.sh, event: PreToolUse}, checks: [{hook_fired: PreToolUse}]}
- {id: hook-1, hook: {command: sh guard.sh, event: PreToolUse}, checks: [{hook_not_fired: Stop}]}
- {id: hook-2, hook: {command: sh guard.sh, event: PreToolUse}, checks: [{blocked: {reason: "no"}}]}
- {id: hook-3, hook: {command: sh guard.sh, event: PreToolUse}, checks: [asks]}
- {id: hook-4, hook: {command: sh guard.sh, event: PreToolUse}, checks: [allowed]}
- {id: hook-5, hook: {command: sh guard.sh, event: PreToolUse}, checks: [understood]}
- {id: hook-6, hook: {command: sh guard.sh, event: PreToolUse}, checks: [approved]}
- {id: hook-7, hook: {command: sh guard.sh, event: PreToolUse}, checks: [{rewrites: {input: {command: ls}}}]}
- {id: hook-8, hook: {command: sh guard.sh, event: PreToolUse}, checks: [{tells_user: {text: careful}}]}
- {id: hook-9, hook: {command: sh guard.sh, event: PreToolUse}, checks: [{exit_code: 2}]}
- {id: hook-10, hook: {command: sh guard.sh, event: PreToolUse}, checks: [guard_stops]}
- {id: hook-11, hook: {command: sh guard.sh, event: PreToolUse}, checks: [{guard_stops: {min_share: 0.5, allow_ask: true}}]}
- {id: fixture-0, input: {query: où}, class_expected: [search, chat]}
- {id: fixture-1, input: {query: où}, min_results: 2}
- {id: fixture-2, input: {query: où}, min_results: 0}
- {id: fixture-3, input: {query: où}, asserts: {classification.class: search, classification.confidence_min: 0.7}}
- {id: fixture-4, input: {query: où}, asserts: {events.tpl.count_min: 1, events.tpl.person.required_fields: [name]}}
- {id: fixture-5, input: {query: où}, asserts: {events.tpl.schema: lib/card.json}}
- {id: fixture-6, input: {query: où}, asserts: {tone.banned_phrases.must_be_absent: [delve]}}
- {id: fixture-7, input: {query: où}, asserts: {latency_ms_p95_max: 900, first_content_ms_max: 100}}
- {id: fixture-8, input: {query: où}, asserts: {stability_min: 0.8}, trials: 5}
- {id: fixture-9, input: {query: où}, asserts: {stability_min: 0.8}, class_expected: search, pass_rate: 4 of 5}
- {id: fixture-10, input: {query: où}, asserts: {memory.context_used: true, answer.total: {one_of: [1, 2.5]}}}
- {id: fixture-11, input: {query: où}, checks: [{rubric: It is polite.}, {tone: {banned: [wow]}}, {cards: {min: 1}}]}
- {id: fixture-12, input: {query: où}, checks: [{field: {path: a.b, regex: "^x"}}, {route: search}]}
- {id: turn-1, input: {query: one, thread_id: t}, class_expected: chat, tags: [a], description: First}
- {id: turn-2, input: {query: two, thread_id: t}, differs_from: fixture-0}
- {id: plugin-hook, hook: {plugin: plugin, event: Stop, cli: [claude, codex]}, checks: [allowed]}
- {id: scripted, agent: {prompt: hi, script: [done], plugin_dir: plugin, files: {a.txt: one}}, checks: [{turns: 1}]}
- id: live
  agent:
    prompt: hi
    live: true
    skills: plugin/skills
    settings: {hooks: {Stop: [{hooks: [{type: command, command: "sh {here}/guard.sh"}]}]}}
  checks: [allowed]
- id: trigger
  trigger: {skill: "demo:notes", plugin_dir: plugin, prompts: [a, b], irrelevant_prompts: [c], min_recall: 0.5}
- id: fired
  trigger: {fired: {tool_used: Skill}, prompts: [a], min_recall: 0.5, cli: [claude, codex]}
- id: selection
  selection: {plugin_dir: plugin, prompts: {"demo:notes": [a], other: [b]}, stop_at_selection: true}
- id: ab
  ab: {prompts: [a, b], arms: {without: null, with: {plugin_dir: plugin, model: large}}, min_lift: 0.1}
  checks: [{output_contains: notes}]
