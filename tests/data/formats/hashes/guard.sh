. "$(dirname "$0")/lib/rules.sh"
