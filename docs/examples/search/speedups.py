"""A checked replacement for one method of the model."""

from underlay import PatchSet, check


def stale_forward(self, hidden_states, residual=0, **kwargs):
    """Written for a parameter named `residual`. Given `input_tensor=`, it would add nothing."""
    return self.LayerNorm(self.dropout(self.dense(hidden_states)).add_(residual))


def forward(self, hidden_states, input_tensor):
    """Adds the residual in place, which saves a temporary in each layer."""
    return self.LayerNorm(self.dropout(self.dense(hidden_states)).add_(input_tensor))


patches = PatchSet("search")
patches.add(
    "transformers.models.bert.modeling_bert:BertSelfOutput",
    "forward",
    [stale_forward, forward],  # the first that fits the installed transformers is used
)


def show_refusal():
    from transformers.models.bert.modeling_bert import BertSelfOutput

    verdict = check(BertSelfOutput.forward, stale_forward)
    if not verdict.ok:
        print(f"Refused stale_forward: {verdict.problems[0]}")
