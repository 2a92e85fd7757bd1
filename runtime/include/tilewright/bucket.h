#pragma once

#include <tilewright/tensor_ref.h>

#include <cstdint>

namespace tw {

/// The least power of two that is at least `size`, so that sizes of one magnitude share a tuning key.
constexpr std::int64_t bucket(detail::Extent size) {
  std::int64_t top = 1;
  while (top < size.value && top <= INT64_MAX / 2) top *= 2;
  return top;
}

}  // namespace tw
