"""Tells whether a workflow's stage would still make the rows that it has."""

import glob
import hashlib
import os

from data_designer.config.config_builder import DataDesignerConfigBuilder
from data_designer.plugins.plugin import PluginType

from .column_configs import code_of, plugin_class
from .features import additions_of
from .fingerprint import code_fingerprint


def job_fingerprint(builder: DataDesignerConfigBuilder) -> str:
    """Covers the builder's configuration, its code, a local seed and warpline's additions."""
    config = builder.build()
    code = [it.fingerprint for it in map(code_of, builder.get_column_configs()) if it]
    kinds = [processor.processor_type for processor in builder.get_processor_configs()]
    processors = [plugin_class(PluginType.PROCESSOR, kind) for kind in kinds]
    source, additions = config.seed_config and config.seed_config.source, additions_of(builder)
    paths = [getattr(source, "runtime_path", None) or getattr(source, "path", None)]
    paths += [plugin.get("path") for plugin in additions.plugins]
    data = [getattr(source, "df", None), *(_digests(str(path)) for path in paths if path)]
    return code_fingerprint(config.fingerprint(), code, processors, data, vars(additions))


def _digests(pattern: str) -> list[str]:
    """Of the visible files that a path or a pattern names, and of those below its folders."""
    pattern = "*".join(map(glob.escape, pattern.split("*")))
    found = {*glob.glob(pattern), *glob.glob(f"{pattern}/**", recursive=True)}
    digests = []
    for path in sorted(filter(os.path.isfile, found)):
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        digests.append(digest.hexdigest())
    return digests
