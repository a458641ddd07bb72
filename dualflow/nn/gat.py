"""The two-layer graph attention network."""

import torch.nn.functional as F
from torch import Tensor, nn

from dualflow.errors import DualFlowError
from dualflow.nn.gat_layer import GATLayer, batch_first
from dualflow.ops.activate import activate
from dualflow.ops.graph import Edges, Graph


class GAT(nn.Module):
    """Dropout, a multi-head layer `hidden`, ELU, dropout, and a single-head layer `output`.

    Args:
        nfeat: features per node.
        nhid: hidden units per head.
        noutput: outputs per node.
        dropout: the share of inputs, attention weights and hidden units dropped in training.
        alpha: the negative slope of the leaky ReLU that scores edges.
        nheads: heads in the hidden layer.
        output_elu: whether to end with an ELU, which keeps every output above -1.
    """

    def __init__(
        self,
        nfeat: int,
        nhid: int,
        noutput: int,
        dropout: float,
        alpha: float,
        nheads: int,
        output_elu: bool = False,
    ) -> None:
        super().__init__()
        self.dropout, self.output_elu = dropout, output_elu
        self.hidden = GATLayer(nfeat, nhid * nheads, nheads, True, alpha, dropout, bias=False)
        self.output = GATLayer(nhid * nheads, noutput, 1, True, alpha, dropout, bias=False)

    def forward(self, x: Tensor, graph: Tensor | Graph) -> Tensor:
        """Return ([batch,] nodes, noutput) for ([batch,] nodes, nfeat) and a `GATLayer` graph."""
        if not isinstance(x, Tensor):
            raise DualFlowError(
                f"x must be one tensor; got {type(x).__name__}. For a bipartite graph use GATLayer."
            )
        x, edges, batched = self.hidden.arrange(x, graph, matrix=True)
        projected, _ = self.encode(x, edges, self.output.lin.weight)
        out, _ = self.output.attend_projected(projected, edges)
        out = batch_first(out.squeeze(2), batched)
        return F.elu(out) if self.output_elu else out

    def encode(self, x: Tensor, edges: Edges, outer: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the hidden units of `x` (nodes, batch, nfeat) times `outer`, and attention."""
        layer = self.hidden
        dropout = self.dropout * self.training
        if dropout:
            x = F.dropout(x, dropout)
        if layer.in_features <= layer.width:
            summed, attention = layer.attend_inputs(x, edges)
            inner = layer.head_weights()
        else:  # projected already, so each unit is passed on as it is
            summed, attention = layer.attend_projected(layer.lin(x), edges)
            summed, inner = summed.flatten(2)[..., None], summed.new_ones(layer.out_features, 1, 1)
        return activate(summed, inner, outer, dropout), attention
