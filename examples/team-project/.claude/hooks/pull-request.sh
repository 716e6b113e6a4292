#!/bin/sh
# Tells the model about the branch's pull request, if it has one.
state=$(gh pr view --json state --jq .state 2>/dev/null) || exit 0
echo "The pull request of this branch is $state."
