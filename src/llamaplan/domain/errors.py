"""The errors that reach users. Each message names the cause and the next step."""


class LlamaplanError(Exception):
    """Base of every error that llamaplan raises on purpose."""

    kind = "error"


class InputError(LlamaplanError):
    """A model, machine, flag or file cannot be used as given."""

    kind = "input"


class StoreError(InputError):
    """The store cannot be read or written."""


class EngineError(LlamaplanError):
    """The engine is missing, or failed in a way that ends the job."""

    kind = "engine"


class DoesNotFitError(LlamaplanError):
    """No placement of this model fits this machine."""

    kind = "does_not_fit"
