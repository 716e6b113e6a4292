// Every Node or Bun process of a traced hook loads this. Those that run no code of the hook, such as npm, load no more.
"use strict";
const { DRYRIG_TRACE_LOG: log, DRYRIG_TRACE_ROOT: root } = process.env;
const INLINE_OPTION = /^(-e|-p|-pe|--eval|--print)(=|$)/;

function start() {
  const { realpathSync } = require("fs");
  const script = process.argv[1], realRoot = realpathSync(root);
  const probesFor = (...args) => require("./probes.cjs").probesFor(...args);
  Object.defineProperty(globalThis, "$dryrigProbes", { value: probesFor });
  // This is how a thread shows without worker_threads, which is slow to load.
  if (process.abort.disabled) return;
  const isInline = !script || script === "-" || process.execArgv.some((word) => INLINE_OPTION.test(word));
  const main = isInline ? "" : require.resolve(script);
  const isOwn = main.startsWith(`${realRoot}/`) && !main.slice(realRoot.length).includes("/node_modules/");
  if (isInline || isOwn) require("./probes.cjs").install(main);
}

try {
  if (log && root) start();
} catch {
  // The script is missing, which Node reports.
}
