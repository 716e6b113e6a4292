"""The shape of the source's imports. The layers between packages are import-linter's contracts, in pyproject.toml."""

import graphlib

import grimp


def test_no_module_is_in_an_import_cycle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("dryrig", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "dryrig.core.events" in imports["dryrig.core.trace"]
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)
