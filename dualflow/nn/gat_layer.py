"""One multi-head attention layer over a directed graph."""

import torch
from torch import Tensor, nn

from dualflow.errors import DualFlowError
from dualflow.ops.attend import attend
from dualflow.ops.graph import Edges, Graph, prepare

Features = Tensor | tuple[Tensor, Tensor]


class GATLayer(nn.Module):
    """Each node takes a weighted sum over its causes j and itself. For each head:

        alpha_ji = softmax_j(leaky_relu(att_src . W x_j + att_dst . W x_i))
        out_i = sum_j alpha_ji W x_j

    Parameters are named and shaped as in PyG's `GATConv`, whose state dict loads.

    Args:
        in_features: features per node.
        out_features: outputs per node; with `concat`, the total over all heads.
        heads: how many heads attend independently.
        concat: whether to set the heads side by side, or else average them.
        negative_slope: of the leaky ReLU.
        dropout: the share of attention weights dropped in training.
        add_self_loops: whether every node attends to itself (never in a bipartite graph).
            Without, a node that has no cause gives zeros, plus the bias.
        bias: whether to add a learned bias.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        heads: int = 1,
        concat: bool = True,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        add_self_loops: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if min(in_features, out_features, heads) < 1:
            raise DualFlowError(
                f"Sizes must be at least 1; got {in_features} features in, {out_features} out "
                f"and {heads} heads."
            )
        if concat and out_features % heads:
            raise DualFlowError(
                f"With concat, out_features ({out_features}) is the total over all heads, so it "
                f"must be a multiple of heads ({heads})."
            )
        if not 0 <= dropout <= 1:
            raise DualFlowError(f"dropout must lie between 0 and 1; got {dropout}.")
        self.in_features, self.out_features = in_features, out_features
        self.heads, self.concat = heads, concat
        self.negative_slope, self.dropout = negative_slope, dropout
        self.add_self_loops = add_self_loops
        self.width = out_features // heads if concat else out_features
        self.lin = nn.Linear(in_features, heads * self.width, bias=False)
        self.att_src = nn.Parameter(torch.empty(1, heads, self.width))
        self.att_dst = nn.Parameter(torch.empty(1, heads, self.width))
        self.bias = nn.Parameter(torch.empty(out_features)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set Xavier-uniform weights and a zero bias."""
        for weight in (self.lin.weight, self.att_src[0], self.att_dst[0]):
            nn.init.xavier_uniform_(weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(
        self, x: Features, graph: Tensor | Graph, return_attention_weights: bool = False
    ) -> Tensor | tuple[Tensor, tuple[Tensor, Tensor]]:
        """Attend over one graph for the whole batch.

        Args:
            x: (nodes, in_features), (batch, nodes, in_features), or a (source, target) pair of
                either for a bipartite graph.
            graph: a float or bool adjacency matrix (row = cause), an int64 edge index
                (2, edges), or a `Graph`.
            return_attention_weights: whether to return `(out, (edge_index, alpha))`. The edges
                include self-loops and are sorted by effect; `alpha` is ([batch,] edges, heads),
                after dropout.

        Returns:
            ([batch,] nodes, out_features), for the target nodes if the graph is bipartite.
        """
        nodes, edges, batched = self.arrange(x, graph, matrix=not return_attention_weights)
        if self.in_features < self.width:
            out, alpha = self.attend_inputs(nodes, edges)
            out = torch.einsum("nbhf,hwf->nbhw", out, self.head_weights())
        else:
            out, alpha = self.attend_projected(self.lin(nodes), edges)
        out = batch_first(out.flatten(2) if self.concat else out.mean(2), batched)
        if self.bias is not None:
            out = out + self.bias
        if not return_attention_weights:
            return out
        cause = edges.cause if isinstance(x, Tensor) else edges.cause - edges.effects
        return out, (torch.stack([cause, edges.effect]), batch_first(alpha, batched))

    def arrange(
        self, x: Features, graph: Tensor | Graph, matrix: bool
    ) -> tuple[Tensor, Edges, bool]:
        """Check the input. Returns (nodes, batch, features), its edges, and if `x` is a batch."""
        parts = x if isinstance(x, tuple | list) and len(x) == 2 else (x,)
        for part in parts:
            if not isinstance(part, Tensor):
                raise DualFlowError(f"x must be a tensor or a pair; got {type(part).__name__}.")
            if part.dim() not in (2, 3) or part.shape[-1] != self.in_features:
                raise DualFlowError(
                    f"x must have shape (nodes, {self.in_features}) or "
                    f"(batch, nodes, {self.in_features}); got {tuple(part.shape)}."
                )
            if part.dtype != self.att_src.dtype and not torch.is_autocast_enabled(part.device.type):
                raise DualFlowError(
                    f"x is {part.dtype} but the layer is {self.att_src.dtype}. Convert one of them."
                )
        if isinstance(x, Tensor):
            nodes, sources = x.shape[-2], None
        elif x[0].shape[:-2] == x[1].shape[:-2]:
            nodes, sources = x[1].shape[-2], x[0].shape[-2]
            x = torch.cat([x[1], x[0]], -2)
        else:
            raise DualFlowError(
                "Source and target features must have the same batch size; got shapes "
                f"{tuple(x[0].shape)} and {tuple(x[1].shape)}."
            )
        edges = prepare(graph).edges(nodes, sources, self.add_self_loops, matrix, x.device)
        return (x.transpose(0, 1), edges, True) if x.dim() == 3 else (x[:, None], edges, False)

    def head_weights(self) -> Tensor:
        """Return W for each head. Shape (heads, width, in_features)."""
        return self.lin.weight.view(self.heads, self.width, self.in_features)

    def attend_inputs(self, x: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
        """Return `attend` over `x` itself. Applying W afterwards is cheaper if `x` is narrow.

        Scores are linear in the input, so att . W x is (att W) . x.
        """
        att = torch.cat([self.att_src, self.att_dst]).transpose(0, 1).bmm(self.head_weights())
        values = x.unsqueeze(2).expand(-1, -1, self.heads, -1)
        return self._attend(values, att.transpose(0, 1), edges)

    def attend_projected(self, projected: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
        """Return `attend` over W x, given as (nodes, batch, heads * width)."""
        values = projected.view(*projected.shape[:2], self.heads, self.width)
        return self._attend(values, torch.cat([self.att_src, self.att_dst]), edges)

    def _attend(self, values: Tensor, att: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
        return attend(values, att, edges, self.negative_slope, self.dropout * self.training)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, heads={self.heads}, concat={self.concat}"


def batch_first(out: Tensor, batched: bool) -> Tensor:
    """Return `out` (nodes, batch, features) in the layout that the input came in."""
    return (out.transpose(0, 1) if batched else out.squeeze(1)).contiguous()
