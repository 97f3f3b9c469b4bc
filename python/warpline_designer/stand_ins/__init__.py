"""The parts of `data_designer.engine` that scripts and plugins import, for when it is missing.

`aliases.py` gives them their paths. Plugins import them while Data Designer discovers plugins, so
at their top they must not import a module that starts the discovery, such as `config.seed`,
`config.column_types` or `config.config_builder`.
"""
