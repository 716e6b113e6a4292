"""Short views of an audit's result."""


def statuses(result, kind):
    return {component.name: component.status for component in result.components if component.kind == kind}


def faults(result):
    return [finding for finding in result.findings if finding.severity != "note"]
