#!/bin/sh
# Blocks a commit on main.
grep -q 'git commit' || exit 0
if [ "$(git branch --show-current)" = main ]; then
  echo "Do not commit on main. Create a branch first." >&2
  exit 2
fi
