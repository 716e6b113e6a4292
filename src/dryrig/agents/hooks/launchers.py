"""Detects the failure of a launcher, such as uv, npx or a version manager's shim, before it starts a hook's code.

A launcher shares its exit status and its stderr with the code that it starts, so only its wording identifies it.
"""

import re
from collections.abc import Sequence

_VERSION_MANAGERS = (
    r"(?:py|rb|nod|go|pl|php|j)env: (?:version `.+' is not installed.*|.+: command not found)",
    r"No (?:preset )?version (?:is set|installed) for command \S+|unknown command: .+ Perhaps you have to reshim\?",
    r"mise ERROR (?!.*(?:task failed|exited with|Run with --verbose|Version: )).+|Volta error: .+|xcrun: error: .+",
    r"N/A: version \".+\" is not yet installed\.|error: Requested version .+ is not currently installed",
    r"error: (?:toolchain '.+' is not installed|rustup could not choose a version|'\S+' is not installed for the).*",
)
# The launcher could not fetch, find or start anything. That is never a finding about the project.
_CANNOT_START = (
    # uv and uvx
    r"(?:error:|\s*\u00d7) Failed to (?:fetch|download|spawn|install|initialize|inspect|query|prepare|create|open|read"
    r"|write|acquire|canonicalize|discover|locate|remove|persist|extract|hardlink|copy|clone|unzip|get)\b[^`]*`.+",
    r"error: (?:Request failed after \d+ retr|Invalid version request: |Required uv version `|Project directory `"
    r"|No (?:interpreter|download|virtual environment|environment file|solution for Python|`\w+`[\w ]*) found"
    r"|No `pyproject\.toml` found|An (?:opening tag \(`|executable named `)"
    r"|The (?:Python request|requested interpreter)"
    r"|Distribution (?:`|not found at)|Querying Python at `|Git (?:operation failed|executable not found)"
    r"|(?:Extra|Group) `.+` is not defined|The workspace does not have a member|[\w -]+ \(os error \d+\)"
    r"|failed to (?:create|open|read|write|remove) (?:file|directory|from file) `).*",
    r"(?:error:|\s*\u00d7) No solution found when resolving (?:script|tool|`--with`) dependencies.*",
    r"An executable named `.+` is not provided by package `.+",
    # The argument parser that uv, deno, cargo and just share
    r"error: (?:unexpected argument '.+' found|unrecognized subcommand '.+'|invalid value '.*' for '.+"
    r"|a value is required for '.+|the following required arguments were not provided:)",
    # npm, pnpm, yarn, bun and deno
    r"npm (?:error|ERR!) (?:code (?!ELIFECYCLE|ERESOLVE|EUSAGE|EJSONPARSE|ELSPROBLEMS|ELOCKVERIFY)[A-Z][A-Z0-9_]+"
    r"|[Mm]issing script: .+|could not determine executable to run|npx canceled due to .+|canceled"
    r"|No workspaces found.*)",
    r"\s*\[?ERR_PNPM_(?:NO_\w+|\w*FETCH\w*|DLX\w+|UNSUPPORTED\w+|BAD_PM_VERSION|RECURSIVE_RUN_NO_SCRIPT)\]?\s.*",
    r'\s*\[?ERR_PNPM_\w+\]?\s+Command ".+" not found',
    r"Usage Error: (?:No project found|Couldn't find|The project in|The nearest package|This project is config).+",
    r"Internal Error: .+(?:present in your lockfile|Error when performing the request).*",
    r"error (?:Command \".+\" not found\.|Couldn't find (?:a package\.json|the binary)|This project's package\.json).*",
    r"error: (?:\w+ downloading (?:package manifest|tarball) |GET \S+ - \d{3}|Cannot find (?:package|module) ['\"]"
    r"|could not determine executable to run|bun is unable to write files"
    r"|No version matching \"|\S+ failed to resolve).*",
    r"error: (?:Failed loading \S+ for package|Requires \w+ access to|Import '.+' failed"
    r"|npm package '.+' does not exist"
    r"|JSR package (?:not found|manifest)|Could not (?:find|resolve) (?:a matching |npm )?(?:package|[\"'])).*",
    # poetry, pipx, pipenv, conda and bundler
    r"Poetry could not find a pyproject\.toml file in .+|Current Python version \(.+\) is not allowed by the project.*",
    r"Fatal error from pip prevented installation.*|Failed to upgrade shared libraries",
    r"'.+' executable script not found in package .+|Error: the command .+ could not be found within PATH.*",
    r"critical libmamba .+|EnvironmentLocationNotFound: .+|Could not locate Gemfile.*|bundler: command not found: .+",
    # go, cargo and java
    r"go: (?:go\.mod file not found|cannot find main module|no go files listed|go\.mod requires go|download go"
    r"|failed to initialize build cache|cannot find GOROOT|.+: (?:Get \"http|reading http|module lookup disabled)).*",
    r"go \S+: unknown command|stat \S+: (?:no such file or directory|directory not found)|no Go files in /.+",
    r"error: (?:could not find `Cargo\.toml`|no such (?:sub)?command: `|manifest path `.+` does not exist"
    r"|no bin target named `|a bin target must be|`cargo run` could not determine|failed to (?:download|get) `).*",
    r"Error: (?:Unable to access jarfile|Could not find or load main class) .+",
    # make and just. A recipe's other statuses are its own decision.
    r"g?make(?:\[\d+\])?: (?:\*\*\* (?:No (?:rule|targets) .+|.+\.  Stop\.|\[.+\] Error 12[67])"
    r"|(?:unrecognized|invalid) option.+)",
    r"error: (?:No justfile found|[Jj]ustfile does not contain recipe.+|Recipe `.+` could not be run .+)",
    # docker and podman
    r"(?:docker: )?(?:Cannot connect to the Docker daemon|Error response from daemon: |OCI runtime \w+ failed"
    r"|(?:Got )?permission denied while trying to connect to the [Dd]ocker|failed to connect to the docker API).*",
    r"docker: (?:unknown command: |'.+' is not a docker command).*|Run 'docker[\w ]* --help' for more information"
    r"|no configuration file provided: not found"
    r"|service \".+\" is not running.*|the input device is not a TTY|Cannot connect to Podman\..*",
    *_VERSION_MANAGERS,
    r"(?:\S*/)?env: (?:cannot change directory to|use -\[v\]S to pass options) .+",
)
# Lines that a hook may also print itself, or pass on from a check of the project. They count only if its command line
# starts code through that launcher.
_WHEN_STARTED_BY = {
    r"\buvx\b|\buv\b[^;&|]*\brun\b": r"(?:error:|\s*\u00d7) (?:No solution found when|Failed to (?:parse|build)\b[^`]*`"
    r"|Unable to find lockfile|The lockfile at `|File not found: ).*",
    r"\bnpx\b|\bnpm (?:exec|x)\b": r"npm (?:error|ERR!) code E(?:RESOLVE|USAGE|JSONPARSE)",
    r"\bdeno run\b": r"error: (?:SyntaxError: |The module's source code could not be parsed|Relative import path).*",
    r"\bdeno task\b": r"Task not found: \S+",
    r"\bnpm ": r'Unknown command: "[\w-]+"',
    r"\bpoetry ": r"Command not found: \S+|The (?:requested )?command \S+ does not exist\.",
    r"\bpoetry\b[^;&|]*\brun\b": r"Invalid TOML file .+|The Poetry configuration is invalid.*",
    r"\bgo(?: -C \S+)? run\b": r"# \S+|\S+: (?:no required module provides|missing go\.sum entry) .+"
    r"|go: errors parsing .+",
    r"\bcargo(?: [+-]\S+)* run\b": r"error: (?:could not compile `|no matching package named `"
    r"|failed to (?:parse|load|select)).*",
    r"\bg?make\b": r"\S+:\d+: \*\*\* (?:missing|recipe commences|unterminated) .+\.  Stop\.",
}
# uv lists the causes under any error. A cause in the operating system or the network shows that uv itself failed.
_ERROR = r"error: .+"
_CAUSE = r" +(?:Caused by|cause): .+"
_OUTSIDE_CAUSE = r".*(?:\(os error \d+\)|error sending request|dns error|Request failed|HTTP status|TOML parse error).*"
# What a hook prints before it passes on a tool's error, as in "Blocked: the lock file is stale".
_VERDICT = (
    r"(?i)(?!\W*(?:npm |mise )?warn|\W*(?:checking|scanning|looking|running|starting)\b"
    r"|.*\b(?:(?:hook|guard) (?:fail|crash|error)|internal|unexpected))"
    r".*\b(?:fail\w*|block\w*|refus\w*|denied|fix|problems?|errors|invalid|broken|must|stale|out of date)\b.*"
)

# The programs that `dryrig deps` fetches, and the package of each.
FETCHED_PROGRAMS = {"uv": "uv", "uvx": "uv", "bun": "bun", "bunx": "bun", "tsx": "tsx"}
_PROGRAM = rf"(?<![\w./-])(?:{'|'.join(FETCHED_PROGRAMS)})"
# What `dryrig deps` can fetch, by how shells, interpreters and package managers report its absence.
_MISSING = {
    "program": rf"{_PROGRAM}['\u2019]?: (?:(?:command )?not found|No such file)|spawn(?:Sync)? {_PROGRAM} ENOENT"
    rf"""|(?:command not found|not found in \$PATH|No such file or directory): ['"]?{_PROGRAM}(?![\w./-])""",
    "download": r"Failed to (?:fetch|download)(?: and build)?:? (?:`|https?://)|Request failed after"
    r"|No solution found when resolving"
    r"|npm (?:error|ERR!) (?:code (?:E404|ETARGET|ENOVERSIONS|ENOTCACHED|ENOTFOUND|EAI_AGAIN|ECONN\w+|ENETUNREACH)"
    r"|npx canceled)|error: (?:\w+ downloading (?:package manifest|tarball) |GET \S+ - 404|No version matching)"
    r"|error: \S+ failed to resolve|No matching distribution found",
    "package": r"""No module named |Cannot find (?:module|package) ['"](?![./#]|node:|file:)"""
    r"""|node_modules/[^\s:'"]+(?:': No such file|: (?:not found|No such file))"""
    r"""|Cannot find module '[^'\n]*node_modules/""",
}
_TOO_OLD = {
    "Node": r"node: bad option: --|ERR_UNKNOWN_BUILTIN_MODULE|ERR_REQUIRE_ESM|Unknown file extension \"\.[cm]?ts\"",
    "Python": r"SyntaxError: f-string",
}


def newer_runtime(output: str) -> str:
    """Return what a command needs if its output shows that the interpreter is too old for it. Otherwise ""."""
    old = (name for name, sign in _TOO_OLD.items() if re.search(sign, output))
    return next((f"a newer {name} than the one installed here" for name in old), "")


def lacks_toolchain(output: str) -> bool:
    """Return whether uv or a version manager found no interpreter of the version that a command asks for."""
    return bool(re.search("|".join((*_VERSION_MANAGERS, r"error: No (?:interpreter|download) found")), output))


def missing_dependency(output: str) -> str:
    """Return what a failed command lacked that can be fetched: "program", "download" or "package". Otherwise ""."""
    ends = output if len(output) < 40_000 else f"{output[:20_000]}\n{output[-20_000:]}"
    return next((kind for kind, pattern in _MISSING.items() if re.search(pattern, ends)), "")


def launcher_failure(lines: Sequence[str], command: str, *, blocks: bool) -> int | None:
    """Return the index of the line in which a launcher reports its failure. `blocks` says that the status blocks."""
    patterns = [re.compile("|".join(_CANNOT_START))]
    for starts_code, error in _WHEN_STARTED_BY.items():
        if re.search(starts_code, command):
            patterns.append(re.compile(error))
    for index, line in enumerate(lines):
        if any(pattern.fullmatch(line) for pattern in patterns) or _has_outside_cause(lines, index):
            is_passed_on = blocks and any(_is_verdict(earlier) for earlier in lines[:index])
            return None if is_passed_on else index
    return None


def _has_outside_cause(lines: Sequence[str], index: int) -> bool:
    if not re.fullmatch(_ERROR, lines[index]):
        return False
    for line in lines[index + 1 :]:
        if not re.fullmatch(_CAUSE, line):
            return False
        if re.fullmatch(_OUTSIDE_CAUSE, line):
            return True
    return False


def _is_verdict(line: str) -> bool:
    """Return whether `line` is the hook's own verdict, and not a launcher's warning or progress line."""
    is_from_launcher = line.startswith((" ", "error", "ERROR: ", "npm error", "npm ERR!", "go: "))
    return not is_from_launcher and bool(re.fullmatch(_VERDICT, line))
