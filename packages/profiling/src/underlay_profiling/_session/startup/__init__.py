"""The folder that goes on `PYTHONPATH` to record a program that does not import underlay."""
