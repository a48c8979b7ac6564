// Graphics cards that hold and compute nothing, as a backend for an unchanged llama.cpp.
//
// The engine's own scheduler and allocator then size their buffers as for real cards: prompts are
// streamed to them, and several make a pipeline. HOLLOW_CARDS lists their sizes in MiB.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ggml-backend-impl.h"

#define MOST_CARDS 8
#define STREAMED_FROM_TOKENS 32
#define NOWHERE ((void *) 0x10000)

struct card {
    char name[24];
    size_t size_bytes;
    struct ggml_backend_device device;
    struct ggml_backend_buffer_type memory;
};

static struct card cards[MOST_CARDS];
static size_t card_count;
static ggml_guid guid = "llamaplan hollow";

static struct card *card_of(ggml_backend_dev_t device) { return device->context; }

static void *base_of(ggml_backend_buffer_t buffer) { return NOWHERE; }
static void write_nothing(ggml_backend_buffer_t b, struct ggml_tensor *t, const void *from, size_t at, size_t bytes) {}
static void fill_nothing(ggml_backend_buffer_t b, struct ggml_tensor *t, uint8_t value, size_t at, size_t bytes) {}
static void clear_nothing(ggml_backend_buffer_t buffer, uint8_t value) {}
static void read_zeros(ggml_backend_buffer_t b, const struct ggml_tensor *t, void *to, size_t at, size_t bytes) {
    memset(to, 0, bytes);
}

static const char *memory_name(ggml_backend_buffer_type_t memory) { return card_of(memory->device)->name; }
static size_t alignment(ggml_backend_buffer_type_t memory) { return 128; }
static ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t memory, size_t bytes) {
    struct ggml_backend_buffer_i empty = {
        .get_base = base_of, .memset_tensor = fill_nothing, .set_tensor = write_nothing,
        .get_tensor = read_zeros, .clear = clear_nothing,
    };
    return ggml_backend_buffer_init(memory, empty, NULL, bytes);
}

static const char *backend_name(ggml_backend_t backend) { return card_of(backend->device)->name; }
static void free_backend(ggml_backend_t backend) { free(backend); }
static enum ggml_status compute_nothing(ggml_backend_t b, struct ggml_cgraph *graph) { return GGML_STATUS_SUCCESS; }
static ggml_backend_t new_backend(ggml_backend_dev_t device, const char *parameters) {
    ggml_backend_t backend = malloc(sizeof *backend);
    *backend = (struct ggml_backend){
        .guid = &guid, .device = device,
        .iface = {.get_name = backend_name, .free = free_backend, .graph_compute = compute_nothing},
    };
    return backend;
}

static const char *device_name(ggml_backend_dev_t device) { return card_of(device)->name; }
static enum ggml_backend_dev_type device_type(ggml_backend_dev_t device) { return GGML_BACKEND_DEVICE_TYPE_GPU; }
static ggml_backend_buffer_type_t device_memory(ggml_backend_dev_t device) { return &card_of(device)->memory; }
static void device_size(ggml_backend_dev_t device, size_t *free_bytes, size_t *all_bytes) {
    *free_bytes = *all_bytes = card_of(device)->size_bytes;
}
static void describe(ggml_backend_dev_t device, struct ggml_backend_dev_props *facts) {
    facts->name = facts->description = device_name(device);
    facts->type = device_type(device);
    device_size(device, &facts->memory_free, &facts->memory_total);
    facts->caps.async = facts->caps.events = true;
}
static bool runs_anything(ggml_backend_dev_t device, const struct ggml_tensor *node) { return true; }
static bool owns(ggml_backend_dev_t device, ggml_backend_buffer_type_t memory) { return memory->device == device; }
static bool wants_streamed(ggml_backend_dev_t device, const struct ggml_tensor *node) {
    int64_t tokens = ggml_nrows(node);
    if (node->op == GGML_OP_MUL_MAT) tokens = node->ne[1];
    if (node->op == GGML_OP_MUL_MAT_ID || node->op == GGML_OP_ROPE) tokens = node->ne[2];
    return node->op != GGML_OP_GET_ROWS && tokens >= STREAMED_FROM_TOKENS;
}

static const char *family_name(ggml_backend_reg_t family) { return "Hollow"; }
static size_t count_cards(ggml_backend_reg_t family) { return card_count; }
static ggml_backend_dev_t card_at(ggml_backend_reg_t family, size_t index) { return &cards[index].device; }

ggml_backend_reg_t ggml_backend_init(void) {
    static struct ggml_backend_reg family = {
        .api_version = GGML_BACKEND_API_VERSION,
        .iface = {.get_name = family_name, .get_device_count = count_cards, .get_device = card_at},
    };
    char *sizes = getenv("HOLLOW_CARDS");
    for (card_count = 0; sizes && *sizes && card_count < MOST_CARDS; card_count++) {
        struct card *card = &cards[card_count];
        snprintf(card->name, sizeof card->name, "Hollow%zu", card_count);
        card->size_bytes = strtoull(sizes, &sizes, 10) << 20;
        card->device = (struct ggml_backend_device){
            .reg = &family, .context = card,
            .iface = {
                .get_name = device_name, .get_description = device_name, .get_memory = device_size,
                .get_type = device_type, .get_props = describe, .init_backend = new_backend,
                .get_buffer_type = device_memory, .supports_op = runs_anything,
                .supports_buft = owns, .offload_op = wants_streamed,
            },
        };
        card->memory = (struct ggml_backend_buffer_type){
            .device = &card->device,
            .iface = {.get_name = memory_name, .alloc_buffer = allocate, .get_alignment = alignment},
        };
    }
    return &family;
}
