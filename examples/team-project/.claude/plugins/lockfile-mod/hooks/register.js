async function guardLockFile($, call, next) {
  const isLockFile = call.file_path.endsWith("package-lock.json");
  return isLockFile ? { deny: "Run npm install to change the lock file." } : next(call);
}

export function register(on) {
  on("tool.call", { tool: "Write" }, guardLockFile);
  on("tool.call", { tool: "Edit" }, guardLockFile);
}
