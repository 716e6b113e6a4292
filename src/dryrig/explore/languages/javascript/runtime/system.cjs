// Records what the hook asks of its surroundings: variables, files, modules and its standard streams.
"use strict";
const fs = require("fs"), paths = require("path"), Module = require("module"), { fileURLToPath } = require("url");
const { root, givenRoot, state, observe, cut, asText, isNew, hasRoom, emit, caller, here, wrap } = require("./log.cjs");

const { existsSync } = fs, { env } = process;
const STDIN = new Set([0, "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"]);
const OUTPUTS = new Map([[1, "stdout"], [2, "stderr"], ["/dev/stdout", "stdout"], ["/dev/stderr", "stderr"]]);
const FILE_USES = {
  test: "exists access stat lstat realpath readlink",
  read: "readFile createReadStream open copyFile cp",
  write: "writeFile appendFile createWriteStream mkdir rm rmdir unlink rename truncate",
  list: "readdir opendir",
};

function printed(stream, data) {
  const at = here();
  if (data.length && hasRoom("printed", at)) emit("printed", at, { text: asText(data), stream });
}

function fileUsed(target, use, kind) {
  if (typeof target !== "string" && !(target instanceof URL)) return;
  // Finding the caller is slow, so the limit comes first. Node's own nested calls count towards it.
  const at = hasRoom("fileused", state.at, 600) && caller("packages");
  if (!at || !hasRoom("file", at)) return;
  const path = paths.resolve(target instanceof URL ? fileURLToPath(target) : target);
  emit("fileused", at, { path: cut(path), found: existsSync(path), use, kind });
}

function watchFile(name, use, args) {
  const [target, second] = args;
  if (name === "readFile" && STDIN.has(target)) {
    const at = caller("packages"), read = (data) => data?.length >= 0 && emit("inputread", at, { empty: !data.length });
    const callback = args.at(-1);
    if (typeof callback !== "function") return (data) => (data?.then ? data.then(read, () => {}) : read(data));
    args[args.length - 1] = (error, data) => (observe(() => read(data)), callback(error, data));
    return undefined;
  }
  if (use === "write" && OUTPUTS.has(target)) return printed(OUTPUTS.get(target), second);
  const kind = use === "list" || name.endsWith("dir") ? "folder" : /File|Stream|open/.test(name) ? "file" : "any";
  const writes = name === "open" && /[wa]/.test(typeof second === "string" ? second : "");
  fileUsed(target, writes ? "write" : use, kind);
  if (["copyFile", "cp", "rename"].includes(name)) fileUsed(second, "write", kind);
  return (data) => typeof data === "string" && data.includes('"hook_event_name"') && state.fileTexts.add(data.trim());
}

function watchFiles() {
  for (const [use, names] of Object.entries(FILE_USES)) {
    for (const name of names.split(" ")) {
      const watch = (args) => watchFile(name, use, args);
      wrap(fs, name, watch);
      wrap(fs, `${name}Sync`, watch);
      wrap(fs.promises, name, watch);
    }
  }
  wrap(fs, "writeSync", ([target, data]) => OUTPUTS.has(target) && caller() && printed(OUTPUTS.get(target), data));
  let hasRead = false;
  wrap(fs, "readSync", ([target]) => target === 0 && !hasRead && ((count) => {
    const at = caller("packages");
    hasRead = Boolean(at);
    emit("inputread", at, { empty: !count });
  }));
}

function watchVariables() {
  const written = new Set();
  let listed;
  const asked = (name) => observe(() => {
    if (typeof name !== "string" || written.has(name) || name in Object.prototype || name === "toJSON") return;
    if (isNew(`${state.at} $${name}`)) emit("variableread", caller(), { name: cut(name), found: name in env });
  });
  process.env = new Proxy(env, {
    // A spread looks at each name and then gets it.
    get: (_, name) => (listed === name || asked(name), (listed = undefined), env[name]),
    getOwnPropertyDescriptor: (_, name) => ((listed = name), Object.getOwnPropertyDescriptor(env, name)),
    has: (_, name) => (asked(name), name in env),
    set: (_, name, value) => (written.add(name), Reflect.set(env, name, value)),
  });
}

// Node makes each stream when it is first used, and making one can change how its file is read.
function onStream(name, watch) {
  const descriptor = Object.getOwnPropertyDescriptor(process, name);
  if (!descriptor.get) return watch(process[name]);
  let stream;
  const get = () => {
    if (!stream) {
      stream = descriptor.get.call(process);
      observe(() => watch(stream));
    }
    return stream;
  };
  return Object.defineProperty(process, name, { ...descriptor, get });
}

function watchStreams() {
  for (const name of ["stdout", "stderr"]) {
    onStream(name, (stream) => wrap(stream, "write", ([data]) => printed(name, data)));
  }
  onStream("stdin", (stream) => {
    let at = here(), hasRead = false;
    wrap(stream, "push", ([data]) => {
      if (!hasRead) emit("inputread", at ?? state.at, { empty: data === null });
      hasRead = true;
    });
  });
}

let watchesPrograms = false;
// child_process is slow to load, so this waits until something else has loaded it.
function watchPrograms(force) {
  if (watchesPrograms || !(force || process.moduleLoadList.includes("NativeModule child_process"))) return;
  watchesPrograms = true;
  require("./programs.cjs").install();
}

// `name` is what the file at the absolute path `from` asked for.
function moduleLoaded(at, name, from, found) {
  if (name.startsWith("node:") || Module.builtinModules.includes(name)) return;
  const isPath = /^\.?\.?\//.test(name);
  const path = name.startsWith("file:") ? fileURLToPath(name) : isPath && paths.resolve(from, "..", name);
  const shown = path && path.startsWith(root) ? `${givenRoot}/${path.slice(root.length)}` : path || name;
  emit("moduleloaded", at, { name: cut(shown), found });
}

function watchModules() {
  wrap(Module.prototype, "require", ([name], parent) => {
    const at = caller("anything"), from = parent.filename ?? paths.resolve("[eval]");
    const isOwn = at && (at[0] === "" ? /\[\w+\]$/.test(from) : from === root + at[0]);
    return (_, error) => {
      watchPrograms();
      if (!isOwn || typeof name !== "string") return;
      let file;
      try {
        file = Module._resolveFilename(name, parent);
      } catch {
        // It is recorded as missing.
      }
      moduleLoaded(at, file && /^[./]/.test(name) ? file : name, from, Boolean(file) || !error);
    };
  });
}

// Bun's console and its own functions go past the modules that it shares with Node.
function watchBun(followParsed) {
  const { format } = require("util"), { programUsed } = require("./programs.cjs");
  for (const [name, stream] of [["log", "stdout"], ["info", "stdout"], ["warn", "stderr"], ["error", "stderr"]]) {
    wrap(console, name, (args) => printed(stream, `${format(...args)}\n`));
  }
  wrap(Bun, "file", ([path]) => fileUsed(path, "read", "file"));
  wrap(Bun, "write", ([target]) => fileUsed(target?.name ?? target, "write", "file"));
  wrap(Bun, "which", ([name]) => (path) => {
    emit("programused", caller(), { argv: [name], found: Boolean(path), is_lookup: true });
  });
  for (const name of ["spawn", "spawnSync"]) {
    wrap(Bun, name, ([first, options]) => {
      if (!caller()) return undefined;
      const ended = programUsed(first.cmd ?? first, options ?? first);
      return (result) => (name === "spawn" ? ended() : ended(result?.exitCode, result?.stdout, result?.stderr));
    });
  }
  const { stdin } = Bun, { text, json } = stdin;
  const read = (method, convert) => () => {
    const at = observe(here);
    return method.call(stdin).then((data) => (observe(() => emit("inputread", at, { empty: !data })), convert(data)));
  };
  stdin.text = read(text, (data) => data);
  stdin.json = read(json, (value) => followParsed(value, JSON.stringify(value)));
}

function install(isInline, followParsed) {
  watchFiles();
  watchVariables();
  watchStreams();
  watchModules();
  watchPrograms(isInline || process.versions.bun);
  if (process.versions.bun) watchBun(followParsed);
  Module.syncBuiltinESMExports();
}

module.exports = { install, watchPrograms, moduleLoaded };
