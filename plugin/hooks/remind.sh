#!/bin/sh
# After an edit to a SKILL.md or an eval case, tells the agent that the committed eval lock may be stale.
# It only reads, and always exits 0. It needs git, and neither dryrig nor jq.

LOCK=dryrig.lock.json
export LC_ALL=C

# Quotes inside JSON strings are escaped, so the edited text cannot pass for this key.
file=$(grep -oE '"file_path"[[:space:]]*:[[:space:]]*"([^"\\]|\\.)*"' |
  sed -n '1{s/^"file_path"[^"]*"//;s/"$//;s/\\\(.\)/\1/g;p;}')
name=${file##*/}

case $name in
  "$LOCK") exit 0 ;;
  SKILL.md | *.yaml | *.yml | *.json | *.jsonl) ;;
  *) exit 0 ;;
esac
command -v git >/dev/null || exit 0

ask_git() {
  git -C "$(dirname -- "$file")" -c core.fsmonitor=false -c core.quotePath=false "$@" 2>/dev/null
}

has_key() {
  grep -qsE "(^|[-{,[:space:]])[\"']?($1)[\"']?[[:space:]]*:" -- "$file"
}

# CI files have `trigger` too, but no prompts.
is_eval_case() {
  has_key id && has_key 'trigger|selection|ab|rubric' && has_key '(irrelevant_)?prompts?|input'
}

root=$(ask_git rev-parse --show-toplevel) || exit 0
path=$(ask_git rev-parse --show-prefix)$name

# A lock covers the skills and eval cases below its folder, and any that it names.
is_covered() {
  while IFS= read -r lock; do
    folder=${lock%"$LOCK"}
    case $path in
      "$folder"*)
        [ "$name" = SKILL.md ] || is_eval_case || grep -qsF -- "\"${path#"$folder"}\"" "$root/$lock" && return 0
        ;;
      *)
        # The lock reaches it by way of `..`, from the folder that holds them both.
        below=$path
        while [ "${folder%%/*}" = "${below%%/*}" ]; do
          folder=${folder#*/} below=${below#*/}
        done
        grep -qsF -- "../$below\"" "$root/$lock" && return 0
        ;;
    esac
  done
  return 1
}

if ask_git ls-files --full-name -- ":(top,glob)**/$LOCK" | is_covered; then
  printf '{"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": "%s %s %s"}}\n' \
    "This edit may have made the committed eval lock, $LOCK, stale; dryrig eval --check tells, for free." \
    "When you have finished editing, run dryrig eval --update and commit the lock." \
    "That calls a real model and costs money, so ask the user first unless they have already agreed."
fi
exit 0
