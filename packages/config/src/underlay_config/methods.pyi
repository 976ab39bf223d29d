from ._module.methods import ConfigModule

__all__ = [
    "_make_closure_patcher",
    "add_arguments",
    "as_dict",
    "codegen_config",
    "describe",
    "explain",
    "get_config_copy",
    "get_hash",
    "load_config",
    "load_file",
    "parse_args",
    "patch",
    "reset",
    "save_config",
    "save_config_portable",
    "save_file",
    "shallow_copy_dict",
    "sweep",
    "to_dict",
]

# Bound methods, so that each signature is written once.
_config: ConfigModule
_make_closure_patcher = _config._make_closure_patcher
add_arguments = _config.add_arguments
as_dict = _config.as_dict
codegen_config = _config.codegen_config
describe = _config.describe
explain = _config.explain
get_config_copy = _config.get_config_copy
get_hash = _config.get_hash
load_config = _config.load_config
load_file = _config.load_file
parse_args = _config.parse_args
patch = _config.patch
reset = _config.reset
save_config = _config.save_config
save_config_portable = _config.save_config_portable
save_file = _config.save_file
shallow_copy_dict = _config.shallow_copy_dict
sweep = _config.sweep
to_dict = _config.to_dict
