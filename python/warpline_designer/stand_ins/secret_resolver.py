"""The ways to turn the `api_key` or `token` of a config into the secret itself."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from .errors import SecretResolutionError


class SecretResolver(Protocol):
    def resolve(self, secret: str) -> str: ...


class PlaintextResolver(SecretResolver):
    """Takes the text for the secret."""

    def resolve(self, secret: str) -> str:
        return secret


class EnvironmentResolver(SecretResolver):
    """Takes the text for the name of an environment variable."""

    def resolve(self, secret: str) -> str:
        if secret not in os.environ:
            raise SecretResolutionError(f"the environment variable {secret!r} is not set; set it")
        return os.environ[secret]


class SecretsFileResolver(SecretResolver):
    """Takes the text for a key of a JSON file. A missing file has no keys."""

    def __init__(self, filepath: Path) -> None:
        self._file = filepath
        self._secrets: dict[str, str] = (
            json.loads(filepath.read_bytes()) if filepath.exists() else {}
        )

    def resolve(self, secret: str) -> str:
        if secret not in self._secrets:
            raise SecretResolutionError(f"{self._file} has no secret {secret!r}; add it there")
        return self._secrets[secret]


class CompositeResolver(SecretResolver):
    """Gives the answer of the first resolver that has one."""

    def __init__(self, resolvers: Sequence[SecretResolver]) -> None:
        if not resolvers:
            raise SecretResolutionError("a CompositeResolver needs at least one resolver")
        self.resolvers = resolvers

    def resolve(self, secret: str) -> str:
        causes = []
        for resolver in self.resolvers:
            try:
                return resolver.resolve(secret)
            except SecretResolutionError as error:
                causes.append(str(error))
        raise SecretResolutionError(f"no resolver knows {secret!r}: {', or '.join(causes)}")
