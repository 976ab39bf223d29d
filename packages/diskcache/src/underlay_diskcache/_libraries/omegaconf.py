"""OmegaConf's trees. A section counts by what it holds, and not by the rest of its tree."""

from typing import Any

from omegaconf import Container, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from .protocol import GENERAL, PARENT, Describer, Fields, Noise


def _container(node: Any) -> Fields:
    written = OmegaConf.to_container(node)
    # What an interpolation gives can come from another section, a resolver or the environment.
    resolved = {"<values>": _resolved(node, ())} if "${" in repr(written) else {}
    if (parent := node._get_parent()) is None:
        return {GENERAL: True, **resolved}
    flags = (OmegaConf.is_struct(node), OmegaConf.is_readonly(node))
    kind = OmegaConf.get_type(node)
    return {PARENT: parent, "<values>": written, "<flags>": flags, "<type>": kind, **resolved}


def _resolved(node: Any, around: tuple[int, ...]) -> Any:
    if not isinstance(node, Container):
        return node
    if id(node) in around:
        return ...
    values = {}
    for name in node.keys() if OmegaConf.is_dict(node) else range(len(node)):
        try:
            values[name] = _resolved(node[name], (*around, id(node)))
        except OmegaConfBaseException as error:  # The function meets it only if it reads this one.
            values[name] = type(error)
    return values


DESCRIBERS: dict[str, Describer] = {"omegaconf.BaseContainer": _container}

NOISE: Noise = {
    "omegaconf.Node": {"_flags_cache": "the flags of its parents, which it keeps once it is read"},
}
