"""Configuration from the command line, the environment and a TOML file, in that order of precedence.

Error messages from this package omit values, because any value may be a misplaced secret.
"""

from streamseg.config.loading import Configuration, load_configuration
from streamseg.config.service import ServiceSettings

__all__ = ["Configuration", "ServiceSettings", "load_configuration"]
