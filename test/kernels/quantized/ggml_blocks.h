// Blocks of each of ggml's formats with the weights that the `gguf` package reads in them. See make_ggml_blocks.py.
#pragma once

#include <tilewright/kernels/ggml_formats.h>

#include <cstring>
#include <map>
#include <vector>

// NOLINTNEXTLINE(misc-definitions-in-headers): one file includes this
asm(".pushsection .rodata\n"
    "ggml_blocks_begin: .incbin \"test/kernels/quantized/ggml_blocks.bin\"\n"
    "ggml_blocks_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const uint8_t ggml_blocks_begin[], ggml_blocks_end[];

namespace tw::test {

/// Some blocks, from which tests make their matrices.
struct Blocks {
  kernels::BlockFormat format;
  std::vector<uint8_t> bytes;
  std::vector<float> weights;
};

/// Values of `enum ggml_type`.
enum GgmlType : uint8_t { kQ4_0 = 2, kQ5_1 = 7, kQ8_0 = 8, kQ3_K = 11, kQ4_K = 12, kQ6_K = 14, kMxfp4 = 39 };

inline const std::map<int, Blocks>& ggml_blocks() {
  static const auto kAll = [] {
    std::map<int, Blocks> all;
    const uint8_t* next = ggml_blocks_begin;
    const auto read = [&](auto& into) {
      const size_t bytes = into.size() * sizeof into[0];
      std::memcpy(into.data(), next, bytes);
      next += bytes;
    };
    while (next != ggml_blocks_end) {
      std::array<int32_t, 4> header{};
      read(header);
      const auto [type, bytes, weights, count] = header;
      Blocks& blocks =
          all[type] = {kernels::ggml_format(type).value_or(kernels::BlockFormat()),
                       std::vector<uint8_t>(int64_t{count} * bytes), std::vector<float>(int64_t{count} * weights)};
      read(blocks.bytes);
      read(blocks.weights);
    }
    return all;
  }();
  return kAll;
}

}  // namespace tw::test
