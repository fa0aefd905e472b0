"""Plugins that ship with streamseg. They use only its public names, as any other plugin would."""
