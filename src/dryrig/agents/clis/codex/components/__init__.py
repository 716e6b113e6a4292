"""`COMPONENTS`: how the audit reviews, invokes and recognises components under Codex."""

from dryrig.agents.clis.codex.components import invocations, lints
from dryrig.agents.components import ComponentSupport, ReviewRules

COMPONENTS = ComponentSupport(
    review=ReviewRules(
        kinds=("skill", "command"),
        component_lints=(lints.check_variables, lints.check_inline_commands, lints.check_arguments),
    ),
    invocations=invocations.plan,
    run_arguments=invocations.run_arguments,
    server_arguments=invocations.server_arguments,
    observe=invocations.observe,
    context_sizes=invocations.context_sizes,
    observe_server=invocations.observe_server,
)
