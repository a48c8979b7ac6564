import pytest

from llamaplan.model import synthetic_model, write_stand_in


@pytest.fixture(scope="session")
def tiny_gguf(tmp_path_factory):
    """A whole, runnable GGUF. Tests copy it before they change it."""
    path = tmp_path_factory.mktemp("model") / "tiny-Q8_0.gguf"
    return write_stand_in(synthetic_model(blocks=2), path, filled=True)
