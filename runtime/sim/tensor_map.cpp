#include "runtime/sim/tensor_map.h"

#include <tilewright/error.h>

#include <cstring>
#include <string>

#include "runtime/sim/text.h"

namespace tw::sim {
namespace {

constexpr uint64_t kMagic = 0x3170'616d'6d69'7374;
static_assert(sizeof kMagic + sizeof(TensorMap) <= sizeof(EncodedTensorMap));

std::string find_refusal(const TensorMap& map) {
  if (map.rank < 1 || map.rank > TensorMap::kMaxRank) return text("its rank is {}, not from 1 to 5", map.rank);
  if (map.element > TensorMap::Element::TF32Ftz || map.swizzle > TensorMap::Swizzle::Bytes128)
    return "its type or its swizzle is unknown";
  if (reinterpret_cast<uintptr_t>(map.address) % 16 != 0) return "its address is not a multiple of 16";
  for (int i = 0; i < map.rank; ++i) {
    if (map.sizes[i] < 1 || map.sizes[i] > uint64_t{1} << 32)
      return text("the size of dimension {} is {}, not from 1 to 2^32", i, map.sizes[i]);
    if (i > 0 && (map.strides[i - 1] % 16 != 0 || map.strides[i - 1] >= uint64_t{1} << 40))
      return text("the stride of dimension {} is {} bytes, not a multiple of 16 below 2^40", i, map.strides[i - 1]);
    if (map.box[i] < 1 || map.box[i] > 256)
      return text("the box has {} elements in dimension {}, not from 1 to 256", map.box[i], i);
    if (map.element_strides[i] < 1 || map.element_strides[i] > 8)
      return text("the element stride of dimension {} is {}, not from 1 to 8", i, map.element_strides[i]);
  }
  uint32_t row_bytes = map.box[0] * map.element_bytes();
  if (row_bytes % 16 != 0) return text("a row of the box has {} bytes, not a multiple of 16", row_bytes);
  if (map.swizzle != TensorMap::Swizzle::None && row_bytes > map.swizzle_bytes())
    return text("a row of the box has {} bytes, more than the swizzle's {}", row_bytes, map.swizzle_bytes());
  if (map.fills_with_nan && map.element < TensorMap::Element::F16) return "an integer cannot be filled with NaN";
  return {};
}

}  // namespace

uint32_t TensorMap::element_bytes() const {
  static constexpr uint8_t kBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  return kBytes[static_cast<int>(element)];
}

EncodedTensorMap encode_tensor_map(const TensorMap& map) {
  if (std::string refusal = find_refusal(map); !refusal.empty())
    throw LaunchError("cannot make a tensor map: " + refusal);
  EncodedTensorMap encoded{};
  std::memcpy(encoded.data(), &kMagic, sizeof kMagic);
  std::memcpy(encoded.data() + sizeof kMagic, &map, sizeof map);
  return encoded;
}

std::optional<TensorMap> decode_tensor_map(const std::byte* encoded) {
  TensorMap map;
  const std::byte* fields = encoded + sizeof kMagic;
  if (std::memcmp(encoded, &kMagic, sizeof kMagic) != 0 || fields[offsetof(TensorMap, fills_with_nan)] > std::byte{1})
    return std::nullopt;
  std::memcpy(&map, fields, sizeof map);
  return find_refusal(map).empty() ? std::optional(map) : std::nullopt;
}

}  // namespace tw::sim
