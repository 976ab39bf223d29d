from ._module.methods import ConfigModule

__all__ = [
    "_make_closure_patcher",
    "codegen_config",
    "describe",
    "explain",
    "get_config_copy",
    "get_hash",
    "load_config",
    "load_file",
    "patch",
    "reset",
    "save_config",
    "save_config_portable",
    "shallow_copy_dict",
    "to_dict",
]

# Bound methods, so that each signature is written once.
_config: ConfigModule
_make_closure_patcher = _config._make_closure_patcher
codegen_config = _config.codegen_config
describe = _config.describe
explain = _config.explain
get_config_copy = _config.get_config_copy
get_hash = _config.get_hash
load_config = _config.load_config
load_file = _config.load_file
patch = _config.patch
reset = _config.reset
save_config = _config.save_config
save_config_portable = _config.save_config_portable
shallow_copy_dict = _config.shallow_copy_dict
to_dict = _config.to_dict
