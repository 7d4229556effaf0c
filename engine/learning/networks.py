"""AttentionMIL and CLAM in PyTorch, for training. `attention` runs what they learn."""

from torch import Tensor, nn
from torch.nn import functional

from engine.learning.attention import AttentionNetwork

HIDDEN_WIDTH, GATE_WIDTH = 128, 32
_DROPOUT = 0.25
_IMPOSSIBLE = -1e4
_CLUSTERED_PATCHES = 8
_BAG_WEIGHT = 0.7


class AttentionMIL(nn.Module):
    """Gated attention pooling (Ilse et al. 2018) under a linear classifier."""

    def __init__(self, width: int, classes: int, branches: int = 1) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, HIDDEN_WIDTH)
        self.gate = nn.Linear(HIDDEN_WIDTH, 2 * GATE_WIDTH)
        self.score = nn.Linear(GATE_WIDTH, branches, bias=False)
        self.classifier = nn.Linear(HIDDEN_WIDTH, classes)

    def forward(self, bags: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From (bags, patches, width): logits, attention by branch, and hidden patch vectors."""
        hidden = functional.relu(self.hidden(bags))
        content, gate = self.gate(hidden).chunk(2, dim=-1)
        attention = self.score(content.tanh() * gate.sigmoid()).transpose(1, 2).softmax(dim=-1)
        pooled = functional.dropout(attention @ hidden, _DROPOUT, self.training)
        logits = (pooled * self.classifier.weight).sum(dim=-1) + self.classifier.bias
        return logits, attention, hidden

    def loss(self, bags: Tensor, codes: Tensor, allowed: Tensor) -> Tensor:
        """What training minimises. `allowed` is (bags, classes): the labels of each bag's site."""
        return bag_losses(self(bags)[0], codes, allowed).mean()

    def export(self) -> AttentionNetwork:
        """A copy of the weights that runs without PyTorch."""
        weights = {
            name.replace(".", "_"): value.numpy().copy()
            for name, value in self.state_dict().items()
        }
        return AttentionNetwork(*(weights[name] for name in AttentionNetwork.__dataclass_fields__))


class Clam(AttentionMIL):
    """CLAM (Lu et al. 2021): attention for each class, and instance-level clustering."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width, classes, branches=classes)
        self.clusters = nn.Linear(HIDDEN_WIDTH, classes)

    def loss(self, bags: Tensor, codes: Tensor, allowed: Tensor) -> Tensor:
        logits, attention, hidden = self(bags)
        clustering = clustering_loss(self.clusters(hidden).transpose(1, 2), attention, codes)
        whole = bag_losses(logits, codes, allowed).mean()
        return _BAG_WEIGHT * whole + (1 - _BAG_WEIGHT) * clustering


def within_site(logits: Tensor, allowed: Tensor) -> Tensor:
    """The logits, with the labels that a bag's site does not allow ruled out."""
    return logits.masked_fill(~allowed, _IMPOSSIBLE)


def bag_losses(logits: Tensor, codes: Tensor, allowed: Tensor) -> Tensor:
    """Cross-entropy, half with the site known and half without: a query may come either way."""
    narrowed = functional.cross_entropy(within_site(logits, allowed), codes, reduction="none")
    return (narrowed + functional.cross_entropy(logits, codes, reduction="none")) / 2


def clustering_loss(evidence: Tensor, attention: Tensor, codes: Tensor) -> Tensor:
    """CLAM's smooth SVM loss on pseudo-labels. Both inputs are (bags, classes, patches).

    For the true class, the most attended patches are evidence and the least attended are not.
    For every other class, the most attended are false evidence.
    """
    count = max(1, min(_CLUSTERED_PATCHES, attention.shape[-1] // 4))
    most = evidence.gather(-1, attention.topk(count).indices)
    least = evidence.gather(-1, attention.topk(count, largest=False).indices)
    true = functional.one_hot(codes, attention.shape[1]).bool()
    inside = functional.softplus(1 - most[true]) + functional.softplus(1 + least[true])
    return inside.mean() / 2 + functional.softplus(1 + most[~true]).mean() / 2
