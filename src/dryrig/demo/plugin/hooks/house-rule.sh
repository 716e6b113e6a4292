# Broken on purpose: additionalContext belongs inside hookSpecificOutput.
echo '{"additionalContext": "House rule: indent with tabs."}'
