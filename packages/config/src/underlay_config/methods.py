"""Shows a type checker the methods that `install_config_module` gives to a module.

Write `from underlay_config.methods import *` in the config module. At run time it imports nothing.
"""
