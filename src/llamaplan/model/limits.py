"""What a model may hold. Each limit is several times the largest in real use."""

MAX_HEADER_BYTES = 64 * 2**20
MAX_KEYS = 4096
MAX_ARRAY_ITEMS = 4_000_000  # in all the arrays of one header
MAX_NAME_BYTES = 256  # of a key or a tensor
MAX_TENSORS = 65_536  # in all the shards
MAX_SHARDS = 4096
MAX_BLOCKS = 1024
MAX_TENSOR_ELEMENTS = 2**40
MAX_VOCAB_SIZE = 2_000_000
MAX_DIMENSION = 2**24  # any width, head count or expert count
MAX_CONFIG_BYTES = 4 * 2**20
MAX_ENTRY_BYTES = 2**20  # of a catalogue entry
