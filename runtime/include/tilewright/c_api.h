// The runtime for C programs: bundles, and enough of devices and memory to launch their kernels. Any thread may call
// it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <tilewright/detail/export.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(readability-identifier-naming): C has no namespaces

/// The errors are those of <tilewright/error.h>.
typedef enum tw_status { TW_OK, TW_KERNEL_ERROR, TW_LAUNCH_ERROR, TW_DEVICE_ERROR, TW_INTERNAL_ERROR } tw_status;

/// The message of this thread's latest failure. It is valid until the next.
TW_API const char* tw_last_error(void);

// The floats that C lacks. They are structs so that one cannot pass for another.
typedef struct tw_f16 {
  uint16_t bits;
} tw_f16;
typedef struct tw_bf16 {
  uint16_t bits;
} tw_bf16;
typedef struct tw_f8e4m3 {
  uint8_t bits;
} tw_f8e4m3;
typedef struct tw_f8e5m2 {
  uint8_t bits;
} tw_f8e5m2;

typedef struct tw_device tw_device;
struct CUstream_st;

/// Takes the names of tw::Device::open, such as "auto", "cuda:0" and "sim". A device never needs closing.
TW_API tw_status tw_device_open(const char* name, tw_device** device);

/// Make it with one of the next two functions.
typedef struct tw_stream {
  tw_device* device;
  struct CUstream_st* cuda;
} tw_stream;

/// The device's own stream.
TW_API tw_stream tw_device_stream(tw_device* device);
/// The caller's `cudaStream_t`.
TW_API tw_stream tw_cuda_stream(struct CUstream_st* stream);
TW_API tw_status tw_synchronize(tw_stream stream);

/// Zeroed memory of the device. On a GPU, kernels also take memory from `cudaMalloc`.
TW_API tw_status tw_allocate(tw_device* device, size_t bytes, void** data);
TW_API tw_status tw_free(void* data);
/// Each side is host or device memory. It waits for the stream.
TW_API tw_status tw_copy(tw_stream stream, void* to, const void* from, size_t bytes);

typedef struct tw_bundle tw_bundle;

TW_API tw_status tw_bundle_open(const char* path, tw_bundle** bundle);
/// The bytes are not needed afterwards.
TW_API tw_status tw_bundle_open_bytes(const void* bytes, size_t size, tw_bundle** bundle);
/// Its launches must have ended.
TW_API void tw_bundle_close(tw_bundle* bundle);
/// Loads now all that launches on the device could need. Else each variant is loaded at its first launch.
TW_API tw_status tw_bundle_load(const tw_bundle* bundle, tw_device* device);

/// How many programs to run along each axis. Give 1 for an unused axis. A launch of no programs does nothing, but
/// one with an `x` and no `z` is refused, since that is what C makes of `{n}`.
typedef struct tw_grid {
  int64_t x, y, z;
} tw_grid;

/// One tuned config of a kernel. It is valid until its bundle is closed.
typedef struct tw_config {
  /// The fields of the config's value, in order.
  const int64_t* values;
  size_t size;
  const void* identity;
} tw_config;

/// As tw::bucket.
TW_API int64_t tw_bucket(int64_t size);

// The header of a bundle calls these two, and gives them types.

TW_API tw_status tw_bundle_config(const tw_bundle* bundle, const char* kernel, tw_stream stream, const int64_t* key,
                                  size_t key_size, tw_config* config);
/// `arguments` has, in order, the address of each scalar, pointer and config; for a view the address of its pointer,
/// then its sizes, then its strides or null; and for each parameter that is compiled in, its numbers.
TW_API tw_status tw_bundle_launch(const tw_bundle* bundle, const char* kernel, const char* signature, tw_stream stream,
                                  tw_grid grid, const void* const* arguments);

// NOLINTEND(readability-identifier-naming)

#ifdef __cplusplus
}
#endif
