"""Exception classes. Each message is one line that names the cause and contains no secret."""


class StreamsegError(Exception):
    """The base class of every exception that streamseg raises deliberately."""

    exit_status = 1


class UsageError(StreamsegError):
    """An invalid option or setting, or an unavailable resource, such as a port in use."""

    exit_status = 2


class InputError(UsageError, ValueError):
    """An invalid argument to the Python API."""


class AnalysisError(StreamsegError):
    """An analysis stage, such as a descriptor plugin, keeps failing."""


class SourceError(StreamsegError):
    """A source could not be read, or was read only partly."""
