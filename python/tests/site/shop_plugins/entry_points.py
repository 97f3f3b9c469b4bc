from data_designer.plugins import Plugin, PluginType


def _plugin(kind, config, implementation):
    return Plugin(
        plugin_type=kind,
        config_qualified_name=f"shop_plugins.config.{config}",
        impl_qualified_name=f"shop_plugins.work.{implementation}",
    )


slug = _plugin(PluginType.COLUMN_GENERATOR, "SlugConfig", "Slug")
share = _plugin(PluginType.COLUMN_GENERATOR, "ShareConfig", "Share")
pitch = _plugin(PluginType.COLUMN_GENERATOR, "PitchConfig", "Pitch")
serial = _plugin(PluginType.COLUMN_GENERATOR, "SerialConfig", "Serial")
lines = _plugin(PluginType.SEED_READER, "LinesSource", "LinesReader")
squares = _plugin(PluginType.SEED_READER, "SquaresSource", "SquaresReader")
audit = _plugin(PluginType.PROCESSOR, "AuditConfig", "Audit")
