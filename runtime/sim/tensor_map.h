#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace tw::sim {

/// The arguments of cuTensorMapEncodeTiled, without interleaving or L2 promotion. Dimension 0 is the innermost.
struct TensorMap {
  /// With the values of CUtensorMapDataType.
  enum class Element : uint8_t { U8, U16, U32, S32, U64, S64, F16, F32, F64, BF16, F32Ftz, TF32, TF32Ftz };
  /// With the values of CUtensorMapSwizzle.
  enum class Swizzle : uint8_t { None, Bytes32, Bytes64, Bytes128 };
  static constexpr int kMaxRank = 5;

  const void* address = nullptr;
  std::array<uint64_t, kMaxRank> sizes{};
  /// In bytes, for dimensions 1 and up.
  std::array<uint64_t, kMaxRank - 1> strides{};
  std::array<uint32_t, kMaxRank> box{};
  std::array<uint8_t, kMaxRank> element_strides = {1, 1, 1, 1, 1};
  uint8_t rank = 0;
  Element element = Element::U8;
  Swizzle swizzle = Swizzle::None;
  /// Otherwise what is out of bounds loads as zero.
  bool fills_with_nan = false;

  friend bool operator==(const TensorMap&, const TensorMap&) = default;

  uint32_t element_bytes() const;
  /// The width of the swizzle's pattern; 16 for none.
  uint32_t swizzle_bytes() const { return 16U << static_cast<int>(swizzle); }
};

/// What a kernel takes where a GPU's takes a CUtensorMap. The two are not interchangeable.
using EncodedTensorMap = std::array<std::byte, 128>;

/// Throws LaunchError for what the driver would refuse.
EncodedTensorMap encode_tensor_map(const TensorMap& map);

/// Nothing if `encode_tensor_map` did not make these bytes.
std::optional<TensorMap> decode_tensor_map(const std::byte* encoded);

/// Where the 16-byte chunk at a shared address is kept, under a swizzle of 16 (none), 32, 64 or 128 bytes.
constexpr uint32_t swizzle(uint32_t address, uint32_t swizzle_bytes) {
  return address ^ (address >> 3 & (swizzle_bytes - 16));
}

}  // namespace tw::sim
