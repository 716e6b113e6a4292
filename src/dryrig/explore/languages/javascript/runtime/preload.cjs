// Every Node or Bun process of a traced hook loads this. Those that run no code of the hook, such as npm, load no more.
"use strict";
const { DRYRIG_TRACE_LOG: log, DRYRIG_TRACE_ROOT: root } = process.env;

function start() {
  const { realpathSync } = require("fs");
  const script = process.argv[1], realRoot = realpathSync(root);
  const probesFor = (...args) => require("./probes.cjs").probesFor(...args);
  Object.defineProperty(globalThis, "$dryrigProbes", { value: probesFor });
  // A thread has no script in its arguments either.
  const isInline = process.execArgv.some((word) => /^(-e|-p|-pe|--eval|--print)(=|$)/.test(word)) || !script || script === "-";
  if (isInline) return require("worker_threads").isMainThread && require("./probes.cjs").install("");
  const main = realpathSync(require.resolve(script));
  const isOwn = main.startsWith(`${realRoot}/`) && !main.slice(realRoot.length).includes("/node_modules/");
  return isOwn && require("worker_threads").isMainThread && require("./probes.cjs").install(main);
}

try {
  if (log && root) start();
} catch {
  // The script is missing, which Node reports.
}
