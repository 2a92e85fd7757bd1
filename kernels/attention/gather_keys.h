// Reading keys or values that are scattered over pages, in any of the formats that a cache can have.
#pragma once

#include <tilewright/kernels/detail/attention.h>

#include "kernels/attention/q8_0.h"

namespace tw::kernels::detail {

/// Where keys lie in a cache. Without pages, sequence `s` is all of page `s`.
struct CacheSlots {
  Tile<int32_t> page;
  Tile<int64_t> slot;
  Tile<bool> is_visible;
};

/// `width` elements from `first` of each row of Q8_0 blocks. The last two dimensions of its tiles are the blocks, and
/// the parts of each.
template <class T>
Tile<T> dequantized(const Ptr<const uint16_t>& rows, const Tile<bool>& is_visible, int first, int width,
                    bool has_words) {
  auto start = (first / kBlockValues + arange(width / kBlockValues).as_column()) * kBlockHalves;
  auto row = expand_dims(rows, -1);
  auto mask = expand_dims(is_visible, -1);
  Tile<uint32_t> scale_bits, packed;
  if (has_words) {
    // Only loads of 4 bytes can be prefetched. The values of every other block start in the middle of a word.
    auto words = ptr_cast<uint32_t>(row);
    auto low = load(words + (start + 1) / 2 + arange(8), mask), high = load(words + start / 2 + 1 + arange(8), mask);
    auto scales = load(ptr_cast<uint32_t>(rows) + ravel(start) / 2, is_visible);
    scale_bits = expand_dims(scales, -1) >> (start % 2 * 16);
    packed = where(start % 2 == 1, low, low >> 16 | high << 16);
  } else {
    scale_bits = load(row + start, mask);
    packed = load(row + start + 1 + arange(16), mask);
  }
  auto scale = bitcast<f16>(cast<uint16_t>(scale_bits));
  const auto value = [&](int byte) {
    auto whole = cast<int8_t>(packed >> (8 * byte));
    if constexpr (std::is_same_v<T, f16>)
      return cast<f16>(whole) * scale;
    else
      return cast<T>(cast<float>(whole) * scale);
  };
  auto blocks = has_words ? interleave(interleave(value(0), value(2)), interleave(value(1), value(3)))
                          : interleave(value(0), value(1));
  return reshape(blocks, broadcast(rows, arange(width)).first.shape());
}

/// `width` elements from `first` of the rows in `slots`, whose tiles end in an extent of 1. Hidden rows are zeros.
/// Remarks and `tw explain` name the caller's line, which tells keys from values.
template <class T>
Tile<T> gather_keys(const View<const void, 4>& cache, const Index& head, const CacheSlots& slots, int first, int width,
                    const AttentionConstants& constants, Location line = Location::here()) {
  auto within_page = head * cache.stride(1) + slots.slot * cache.stride(2);
  if (constants.format.is_q8_0)
    return dequantized<T>(cache.as<uint16_t>().data() + slots.page * cache.stride(0) + within_page, slots.is_visible,
                          first, width, constants.format.has_words);
  auto col = first + arange(width);
  return cache.visit<T, f8e4m3>([&](const auto& pages) {
    return cast<T>(load(pages.data() + slots.page * cache.stride(0) + (within_page + col * cache.stride(3)),
                        constants.is_padded ? slots.is_visible && col < cache.size(3) : slots.is_visible, {}, Hints(),
                        line));
  });
}

/// Fails a device assert for a length or a page that is out of range. An assert in the loop would stop it from being
/// pipelined, so this comes last.
inline void check_pages(const AttentionArguments& in, const Index& sequence, const Index& length,
                        const Tile<int32_t>& highest_page) {
  auto capacity = in.page_table.size(1) * in.constants.format.page_size;
  device_assert(length <= capacity, "paged_attention: sequence {} has length {}, but its page table holds {} positions",
                sequence, length, capacity);
  device_assert(highest_page < in.k.size(0), "paged_attention: sequence {} is on page {}, outside a cache of {} pages",
                sequence, highest_page, in.k.size(0));
}

}  // namespace tw::kernels::detail
