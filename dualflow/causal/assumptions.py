"""What every causal answer rests on."""

from dualflow.model.model import Model


def assumes(model: Model, *more: str) -> str:
    """The sentence that ends an answer. `more` are further conditions, each a clause."""
    graph = "the graph is right"
    if model.provenance.discovered or model.task.graph.discovered:
        graph = "the graph, which was discovered from the data and not given, is right"
    *first, last = [graph, "there is no hidden common cause", *more]
    return f"This assumes that {', that '.join(first)}{',' * bool(more)} and that {last}."
