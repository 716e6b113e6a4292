# The functions that an instrumented shell script calls, for bash 3.2 and dash. rewriter.py inserts the calls, and
# decoder.py reads the records. They must work with any IFS and PATH, and under `set -euC` and an ERR trap.
# Those that return the status that they found are called as `f && :`, which keeps it without tripping `set -e`.

_dr_muted=0

# _dr_log KIND SITE FIELD... appends a record.
if [ -n "${BASH_VERSION-}" ]; then
  # Bash writes each line separately, so a record is quoted to keep it in one piece.
  _dr_log() {
    case $_dr_muted in 1) return 0 ;; esac
    local _dr_record
    builtin printf -v _dr_record '%.65536q\037' "$$" "${PWD-}" "$@"
    builtin printf '\036q%s\035' "$_dr_record" 2>&- >>"${DRYRIG_TRACE_LOG:-/dev/null}" || :
  }
  _dr_load() { IFS= builtin read -r -d '' -n 65536 _dr_text <"$1" || :; }
  _dr_is_function() { builtin declare -F -- "$1" >/dev/null; }
else
  _dr_log() {
    case $_dr_muted in 1) return 0 ;; esac
    local _dr_format='\036r\000%s\000%s\000' _dr_field
    for _dr_field; do _dr_format=$_dr_format'%.65536s\000'; done
    command printf "$_dr_format\\035" "$$" "${PWD-}" "$@" 2>&- >>"${DRYRIG_TRACE_LOG:-/dev/null}" || :
  }
  _dr_load() { _dr_text=$(command -p head -c 65536 <"$1") || :; }
  _dr_is_function() {
    case $1 in */* | '[' | test | cd | read | command | type | hash) return 1 ;; esac
    PATH=/dev/null command -v -- "$1" >/dev/null
  }
fi

# Adds a letter to _dr_kinds for each word: d for a folder, f for any other file, - for neither.
_dr_look() {
  local _dr_path
  for _dr_path; do
    if [ ! -e "$_dr_path" ]; then _dr_kinds=$_dr_kinds-
    elif [ -d "$_dr_path" ]; then _dr_kinds=${_dr_kinds}d
    else _dr_kinds=${_dr_kinds}f
    fi
    case ${#_dr_kinds} in 40) break ;; esac
  done
}

_dr_first() { _dr_look "${1-}"; }

_dr_back() { return "$_dr_last"; }

# Bash copies a function's body at each call, so the frequent ones are short.

# SITE PROBE...: a statement starts. A probe starts with p for a path, g for a glob, c for a program, or else =.
_dr_note() {
  _dr_last=$?
  eval "_dr_muted=\$(((_dr_n$1 = \${_dr_n$1:-0} + 1) > MAX_REPEATS))"
  case $# in 1) _dr_log note "$1" '' ;; *) _dr_probe "$@" ;; esac
  return "$_dr_last"
}

_dr_probe() {
  local _dr_site=$1 _dr_kinds= _dr_word IFS=
  shift
  for _dr_word; do
    case $_dr_word in
      p*) _dr_look "${_dr_word#?}" ;;
      c*) if command -v -- "${_dr_word#?}" >/dev/null; then _dr_look /; else _dr_look ''; fi ;;
      g*) _dr_first ${_dr_word#?} ;;
      *) _dr_kinds=$_dr_kinds- ;;
    esac
  done
  _dr_log note "$_dr_site" "$_dr_kinds" "$@"
}

# SITE COMMAND PATH: a file is about to be sourced.
_dr_source() {
  local _dr_status=$?
  _dr_file=${3-}
  _dr_note "$1" "p$_dr_file" || :
  return "$_dr_status"
}

# COUNT: unsets the variables in which `[[ ]]` and `case` capture their operands.
_dr_clear() {
  local _dr_status=$? _dr_index=0
  while [ "$_dr_index" -lt "$1" ]; do
    unset "_dr_v$_dr_index"
    _dr_index=$((_dr_index + 1))
  done
  return "$_dr_status"
}

# SITE COUNT VALUE...: logs those variables after the values. One that was not evaluated is empty, and others start with =.
_dr_test() {
  local _dr_status=$? _dr_site=$1 _dr_count=$2 _dr_index=0 _dr_kinds= _dr_value
  shift 2
  while [ "$_dr_index" -lt "$_dr_count" ]; do
    eval "_dr_value=\${_dr_v$_dr_index+=}\${_dr_v$_dr_index-}"
    _dr_look "${_dr_value#=}"
    set -- ${1+"$@"} "$_dr_value"
    _dr_index=$((_dr_index + 1))
  done
  _dr_log test "$_dr_site" "$_dr_status" "$_dr_kinds" ${1+"$@"}
  return "$_dr_status"
}

# SITE COMMAND...: logs a builtin with the kinds of its words, or with _dr_say without them, and runs it. The function
# _dr_SITE runs a command from its own line, which the shell's messages then name.
_dr_ask() {
  local _dr_site=$1 _dr_kinds=
  shift
  _dr_look "$@"
  # The program that replaces the shell is looked for on PATH.
  case $1 in exec) if command -v -- "${2-}" >/dev/null; then _dr_kinds=-f${_dr_kinds#??}; fi ;; esac
  _dr_log start "$_dr_site" "$_dr_kinds" "$@"
  "_dr_$_dr_site" "$@" && :
}

_dr_say() {
  local _dr_last=$? _dr_site=$1
  shift
  _dr_log start "$_dr_site" '' "$@"
  _dr_back && :
  "_dr_$_dr_site" "$@" && :
}

# SITE MODE INPUT COMMAND...: runs any other command. MODE has f to log the files that it is given, i its input, o its
# output, and r the variable that it reads.
_dr_run() {
  _dr_last=$?
  local _dr_site=$1 _dr_mode=$2 _dr_in=$3 _dr_status=0 _dr_kinds= _dr_found=1 _dr_out= _dr_errors= _dr_text _dr_word
  local _dr_spool="${DRYRIG_TRACE_LOG-}.$$.$1"
  shift 3
  case $# in 0) return 0 ;; esac
  if _dr_is_function "$1"; then
    _dr_back && :
    "_dr_$_dr_site" "$@"
    return
  fi
  _dr_look "$@"
  _dr_log start "$_dr_site" "$_dr_kinds" "$@"
  case $_dr_muted$_dr_mode$_dr_kinds in 1*) _dr_mode=- ;; 0-f*f*) _dr_log_files "$@" ;; esac
  if [ /dev/fd/2 -ef /dev/null ]; then
    _dr_keep_errors "$@"
  else
    case $_dr_mode in *[io]*) _dr_capture "$@" ;; *) "_dr_$_dr_site" "$@" ;; esac || _dr_status=$?
  fi
  case $_dr_status$_dr_mode in 127* | *[ir]*) _dr_complete "$@" ;; esac
  _dr_log end "$_dr_site" "$_dr_status" "$_dr_found" "$_dr_in" "$_dr_out" "$_dr_errors"
  return "$_dr_status"
}

_dr_keep_errors() {
  _dr_capture "$@" 2>|"$_dr_spool.err" || _dr_status=$?
  if [ -s "$_dr_spool.err" ]; then
    _dr_load "$_dr_spool.err"
    _dr_errors=$_dr_text
  fi
}

_dr_complete() {
  if [ "$_dr_status" = 127 ]; then command -v -- "$1" >/dev/null || _dr_found=; fi
  case $_dr_mode in
    *i*) if [ -s "$_dr_spool.in" ]; then _dr_load "$_dr_spool.in"; _dr_in=$_dr_text; fi ;;
    *r*)
      for _dr_word; do :; done
      case $_dr_word in read | '' | [0-9]* | *[!A-Za-z0-9_]*) _dr_word=REPLY ;; esac
      eval "_dr_in=\${$_dr_word-}"
      ;;
  esac
}

_dr_log_files() {
  local _dr_left=xxxxx
  shift
  for _dr_word in ${1+"$@"}; do
    case $_dr_word in /dev/* | /proc/*) continue ;; esac
    if [ -n "$_dr_left" ] && [ -f "$_dr_word" ] && [ -r "$_dr_word" ]; then
      _dr_load "$_dr_word" 2>/dev/null
      _dr_log file "$_dr_site" "$_dr_word" "$_dr_text"
      _dr_left=${_dr_left#x}
    fi
  done
}

_dr_capture() {
  case $_dr_mode in *o*) ;; *) _dr_feed "$@"; return ;; esac
  # The status follows the output, which so keeps its final newlines.
  if [ /dev/fd/2 -ef /dev/fd/1 ]; then
    _dr_out=$(_dr_feed "$@" 2>&1 && :; command printf '.%s' "$?")
  else
    _dr_out=$(_dr_feed "$@" && :; command printf '.%s' "$?")
  fi
  _dr_word=${_dr_out##*.} _dr_out=${_dr_out%.*}
  command printf %s "$_dr_out"
  return "$_dr_word"
}

_dr_feed() {
  case $_dr_mode in
    *i*)
      # A program that is missing leaves the input unread.
      if command -v -- "$1" >/dev/null; then
        { command -p tee "$_dr_spool.in" 2>/dev/null || :; } | "_dr_$_dr_site" "$@"
        return
      fi
      ;;
  esac
  "_dr_$_dr_site" "$@"
}
