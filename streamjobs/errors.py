"""The errors that a user can act on."""


class StreamjobsError(Exception):
    """Its message names the cause in one line; commands print it without a traceback."""


class SettingsError(StreamjobsError, ValueError):
    """A setting is missing, out of range or at odds with another."""


class InputError(StreamjobsError, ValueError):
    """A transaction, a message or a file cannot be used."""


class RegistryUnavailable(StreamjobsError):
    """Schema Registry gave no answer. The same messages can be decoded later."""


class LimitError(StreamjobsError, ValueError):
    """A stated limit would be passed. Nothing was changed."""
