"""What every causal answer rests on."""

from dualflow.model.model import Model


def assumes(model: Model, *more: str) -> str:
    """Return the sentence that ends every causal answer. `more` are further clauses for it."""
    graph = "the graph is right"
    if model.provenance.discovered or model.task.graph.discovered:
        graph = "the graph, which was discovered from the data and not given, is right"
    *first, last = [graph, "there is no hidden common cause", *more]
    comma = "," if more else ""
    return f"This assumes that {', that '.join(first)}{comma} and that {last}."
