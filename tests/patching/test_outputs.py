import dataclasses
from types import SimpleNamespace

import pytest

from underlay_patching import PatchWarning, process_output_options, process_return


@dataclasses.dataclass
class Output:
    loss: float

    def __post_init__(self):
        self.loss + 1


def test_fields_that_are_gone_are_dropped_with_one_warning():
    fields = {"loss": 1.0, "aux": 2, "router": 3}
    with pytest.warns(PatchWarning, match="Output has no 'aux', 'router'") as caught:
        assert process_return(Output, fields) == process_return(Output, fields) == Output(1.0)
    assert [warning.filename for warning in caught] == [__file__] and len(fields) == 3


@pytest.mark.parametrize("fields", [{}, {"aux": 1}, {"loss": None}, {"loss": None, "aux": 1}])
def test_other_errors_surface(fields):
    with pytest.raises(TypeError, match=r"missing 1 required|unsupported operand"):
        process_return(Output, fields)


def test_output_options_come_from_the_locals_then_the_keywords_then_the_config():
    model = SimpleNamespace(config=SimpleNamespace(output_attentions="config"))
    kwargs = {"other": 1}
    assert process_output_options(model, {"output_attentions": None}.items(), kwargs) is kwargs
    assert kwargs == {"other": 1, "output_attentions": "config", "output_hidden_states": False}
    given = process_output_options(model, {}, {"output_hidden_states": True})
    assert given == {"output_attentions": False, "output_hidden_states": True}
