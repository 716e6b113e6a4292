// Records the programs that the hook starts or looks for. It is loaded only in a process that can start one.
"use strict";
const fs = require("fs"), paths = require("path"), Module = require("module"), programs = require("child_process");
const { givenRoot, logPath, observe, cut, asText, hasRoom, emit, flush, here, wrap } = require("./log.cjs");

const { env } = process;
const SHELL_WORDS = new Set(
  `. : ! [[ alias builtin case cd command declare eval exec exit export for function getopts hash if local pushd read
  readonly return set shift shopt source time trap type ulimit umask unset until wait while`.split(/\s+/),
);
const LOOKUP = /^(?:which|command -v|type|hash) ([\w.+-]+)$/;

function isProgram(name, options) {
  const folders = name.includes("/") ? [options?.cwd ?? "."] : (options?.env?.PATH ?? env.PATH ?? "").split(":");
  const files = folders.map((folder) => paths.resolve(String(folder), name));
  return files.some((path) => fs.existsSync(path) && fs.statSync(path).isFile());
}

// Returns the words of the first command, if a shell was only asked to start a program, as by `exec("git status")`.
function programWords(argv) {
  if (argv.length !== 3 || argv[1] !== "-c" || !/(^|\/)(ba|da|z)?sh$/.test(argv[0])) return argv;
  const all = argv[2].match(/(?:"[^"]*"|'[^']*'|[^\s"';|&])+|[;|&]/g) ?? [];
  const end = all.findIndex((word) => /^([;|&]|\d?[<>])/.test(word));
  const words = all.slice(0, end < 0 ? undefined : end).map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
  const isPlain = words.length && !/[$=(`{~#]/.test(words[0]) && !SHELL_WORDS.has(words[0]);
  return isPlain || LOOKUP.test(words.join(" ")) ? words : argv;
}

// Records the start of a program, and returns the function that records its result.
function programUsed(given, options) {
  const at = here(), started = given.map((word) => cut(String(word))), argv = programWords(started);
  if (!hasRoom("programused", at)) return () => {};
  // A script in another language may be named only at run time.
  const named = argv.slice(0, 4).filter((word) => word.includes("/"));
  const files = named.map((word) => paths.resolve(String(options?.cwd ?? "."), word));
  const script = files.find((path) => path.startsWith(`${givenRoot}/`) && isProgram(path));
  if (script) emit("moduleloaded", at, { name: script, found: true });
  // The program's own steps come after those so far.
  flush();
  return (status, stdout, stderr) => {
    const [, sought] = LOOKUP.exec(argv.join(" ")) ?? [];
    if (sought) return emit("programused", at, { argv: [sought], found: isProgram(sought, options), is_lookup: true });
    const [out, err] = [stdout, stderr].map((data) => (data == null ? null : asText(data)));
    // In a list or a pipeline, the status is that of a later command.
    const isOwnStatus = argv === started || !/[;|\n]|&&/.test(started[2].replace(/"[^"]*"|'[^']*'/g, ""));
    const found = isProgram(argv[0], options), exitCode = isOwnStatus ? (status ?? null) : null;
    return emit("programused", at, { argv, found, exit_code: exitCode, stdout: out, stderr: err });
  };
}

// Points a stderr that would be discarded at a nameless file, and returns the function that reads it. A pipe would wait
// for the program's daemons.
function keepStderr(args, options) {
  const stdio = options?.stdio === "ignore" ? ["ignore", "ignore", "ignore"] : options?.stdio;
  if (!Array.isArray(stdio) || stdio[2] !== "ignore") return undefined;
  const path = `${logPath}.${process.pid}`, descriptor = fs.openSync(path, "w+");
  fs.unlinkSync(path);
  args[args.indexOf(options)] = { ...options, stdio: Object.assign([...stdio], { 2: descriptor }) };
  return () => {
    const data = Buffer.alloc(8000), count = fs.readSync(descriptor, data, 0, data.length, 0);
    fs.closeSync(descriptor);
    return data.subarray(0, count);
  };
}

function watchSync(name, args) {
  const [command, ...rest] = args;
  const words = [command, ...(Array.isArray(rest[0]) ? rest.shift() : [])], options = rest.find(Boolean);
  const shell = typeof options?.shell === "string" ? options.shell : "/bin/sh";
  const ended = programUsed(name === "execSync" || options?.shell ? [shell, "-c", words.join(" ")] : words, options);
  const readStderr = keepStderr(args, options);
  return (result, error) => {
    const { status, stdout, stderr } = error ?? (name === "spawnSync" ? result : { status: 0, stdout: result });
    ended(status, stdout, readStderr?.() ?? stderr);
  };
}

function install() {
  const running = new Set();
  for (const name of ["spawnSync", "execSync", "execFileSync"]) wrap(programs, name, (args) => watchSync(name, args));
  wrap(programs.ChildProcess.prototype, "spawn", ([options], child) => {
    const ended = programUsed([options.file, ...options.args.slice(1)], options), output = {};
    running.add(ended);
    return () => {
      for (const name of ["stdout", "stderr"]) {
        wrap(child[name], "push", ([data]) => void (output[name] = cut((output[name] ?? "") + asText(data ?? ""))));
      }
      child.once("close", (status) => observe(() => {
        running.delete(ended);
        ended(status < 0 ? null : status, output.stdout, output.stderr);
      }));
    };
  });
  process.on("exit", () => observe(() => running.forEach((ended) => ended())));
  Module.syncBuiltinESMExports();
}

module.exports = { install, programUsed };
