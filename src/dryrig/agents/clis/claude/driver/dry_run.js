// The mod behind a dry run. The CLI decides each call as usual, and this stops the call just before it would run.
// It reports through `$.ui.log`, whose lines appear in the stream.

const STOPPED = { deny: 'This is a dry run, so the call was not carried out.' }
const SUPPRESSED = SUPPRESSED_EVENTS

// The end of the queue of calls. They are decided one at a time, so that each hook's firing belongs to one of them.
let queue = Promise.resolve()
// While an edit is tried again with text that fits its file: the text that the call really has.
let writtenEdit
// Whether this mod is reading a file itself. No hook hears of that, and it is the one call that is let through.
let isReading = false

function report($, fields) {
  $.ui.log(JSON.stringify(fields))
}

function isRejected(result) {
  return result.isError && result.text.startsWith('<tool_use_error>')
}

// `disableAllHooks` would turn this mod off too, so the inline settings override it and it is applied here.
async function areHooksOff($, inline) {
  let isOff = inline ?? undefined
  for (const source of ['local', 'project', 'user']) {
    isOff ??= (await $.settings.read({ source })).disableAllHooks
  }
  return isOff === true
}

// The CLI rejects a change to a file that was not read before it runs hooks or checks permissions.
async function markAsRead($, path) {
  isReading = true
  try {
    await $.tool.call({ tool: 'Read', file_path: path })
  } catch {
    // The call is then rejected again.
  } finally {
    isReading = false
  }
}

// It does the same to an edit that does not fit its file.
async function retryEdit($, e, next) {
  const [first = ''] = await $.fs.read(e.file_path).catch(() => '')
  report($, { id: e.tool_use_id, step: 'fit' })
  writtenEdit = { old_string: e.old_string, new_string: e.new_string, replace_all: e.replace_all }
  try {
    return await next({ ...e, old_string: first, new_string: `${first} `, replace_all: true })
  } finally {
    writtenEdit = undefined
  }
}

async function decide($, e, next) {
  const { tool, tool_use_id: id, ...input } = e
  report($, { id, step: 'start' })
  let result = await next(e)
  if (isRejected(result) && result.text.includes('has not been read')) {
    await markAsRead($, e.file_path ?? e.notebook_path)
    result = await next(e)
  }
  if (tool === 'Edit' && isRejected(result)) {
    const isComplete = [e.file_path, e.old_string, e.new_string].every((value) => typeof value === 'string')
    if (isComplete) result = await retryEdit($, e, next)
  }
  if (isRejected(result)) {
    const { decision, rule } = await $.tool.check({ tool, input })
    report($, { id, step: 'query', decision, rule })
  }
  const last = next.trace.findLast((link) => link.returned)
  report($, { id, step: 'end', mod: last?.plugin === 'engine' ? undefined : last?.plugin })
  return result
}

export function register(on) {
  const inline = INLINE_DISABLE_ALL_HOOKS

  on('tool.run', ($, e, next) => {
    if (isReading && e.tool === 'Read') return next(e)
    report($, { id: e.tool_use_id, step: 'stop' })
    return STOPPED
  }).catch(() => STOPPED)

  on('turn.start', ($, e, next) => {
    report($, { step: 'ready' })
    return next(e)
  })

  on('tool.call', async ($, e, next) => {
    if (next.origin.plugin !== 'engine') return next(e)
    const turn = queue.then(() => decide($, e, next))
    queue = turn.catch(() => {})
    return turn
  })

  on('tool.check', async ($, e, next) => {
    const verdict = await next(e)
    // The links are listed from the outermost. The deepest of those that agree with it gave the verdict.
    const dissent = next.trace.findIndex((link) => link.returned && link.returned.decision !== verdict.decision)
    const author = next.trace.slice(0, dissent < 0 ? undefined : dissent).findLast((link) => link.returned)
    const mod = author?.plugin === 'engine' ? undefined : author?.plugin
    const { decision, rule, hook } = verdict
    if (e.tool_use_id) report($, { id: e.tool_use_id, step: 'check', decision, rule, hook, mod })
    return verdict
  })

  on('plugin.register', async ($, e, next) => {
    if (e.tier === 'builtin' || e.name.startsWith('dryrig-')) return next(e)
    const isOff = await areHooksOff($, inline)
    report($, { step: 'register', mod: e.name, isOff, events: e.uses.events })
    return isOff ? { refuse: 'disableAllHooks is set' } : next(e)
  })

  on('classic.*', async ($, e, next) => {
    return isReading || SUPPRESSED.includes(e.hook_event_name) || (await areHooksOff($, inline)) ? {} : next(e)
  })

  on('classic.PreToolUse', async ($, e, next) => {
    if (!writtenEdit) return next(e)
    const { tool, tool_use_id, ...fitting } = e
    const result = await next({ ...e, ...writtenEdit })
    const { old_string, new_string, replace_all } = fitting
    return { ...result, updatedInput: { ...fitting, ...result.updatedInput, old_string, new_string, replace_all } }
  })

  on('classic.PermissionRequest', async ($, e, next) => {
    const result = await next(writtenEdit ? { ...e, tool_input: { ...e.tool_input, ...writtenEdit } } : e)
    if (!result.decision) return result
    // New rules, a new mode or the end of the turn would reach the calls that follow.
    const { updatedPermissions, interrupt, ...decision } = result.decision
    return { ...result, decision }
  })
}
