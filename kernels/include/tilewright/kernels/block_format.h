// The interface of a quantised format: one function that says which weights a block holds. Every kernel that takes
// `Weights` is traced from it. See docs/reference/weights.md.
#pragma once

#include <tilewright/language.h>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace tw::kernels {

/// Consecutive bytes of a block, as small integers. They stay four to a register, and each function works on all four.
struct TW_API Bytes {
  /// Four bytes, whose integers start at bit `low` of each.
  struct Four {
    Tile<std::uint32_t> word;
    int low = 0;
  };

  /// A 0 or a 1 for each bit of `word`, from the lowest.
  static Bytes of_bits(const Tile<std::uint32_t>& word);

  int size() const { return 4 * static_cast<int>(fours.size()); }
  Tile<std::int32_t> operator[](int index) const;

  /// The `count` bits from bit `low` of each.
  Bytes field(int low, int count) const;
  /// The same, from a bit that differs between the parts of a block.
  Bytes field(const Index& low, int count) const;
  /// The low nibbles, and then the high ones.
  Bytes nibbles() const;
  /// Each with the bits of its counterpart in `high` above its own.
  Bytes topped(const Bytes& high) const;
  /// Whole bytes in two's complement.
  Bytes as_signed() const;
  /// `table[nibble]` for each.
  Bytes lookup(const std::array<std::int8_t, 16>& table) const;

  std::vector<Four> fours;
  int bits = 8;
  bool is_signed = false;
  /// The other bits of each byte are 0.
  bool is_masked = true;
};

/// Reads one block for each element of a tile, from wherever the kernel keeps them. Offsets count bytes.
class TW_API BlockReader {
 public:
  /// Gives the words that hold `count` bytes from `start + offset`, where `start` is a multiple of `alignment`.
  using Fetch =
      std::function<std::vector<Tile<std::uint32_t>>(const Index& start, int alignment, int offset, int count)>;

  BlockReader(Fetch fetch, const Index& start, int alignment, int offset = 0)
      : fetch_(std::move(fetch)), start_(start), alignment_(alignment), offset_(offset) {}

  /// `count` is a multiple of 4.
  Bytes bytes(int offset, int count) const;
  /// An unsigned, little-endian integer of 1 to 4 bytes.
  Tile<std::uint32_t> integer(int offset, int count) const;
  /// An `f16`.
  Tile<float> half(int offset) const;
  /// A reader whose offsets count from `steps * bytes` further on.
  BlockReader skipped(const Index& steps, int bytes) const;

 private:
  Fetch fetch_;
  Index start_;
  int alignment_, offset_;
};

/// Consecutive weights with one scale: weight `first + i` of the block is `scale * (levels[i] - zero) - offset`. The
/// groups of a format all have 16 weights, or all 32, and `first` is a multiple of that.
struct WeightGroup {
  Index first;
  Tile<float> scale;
  Bytes levels;
  int zero = 0;
  std::optional<Tile<float>> offset = {};
  /// In place of `levels`, for a format whose levels are not small integers. It is slower.
  std::vector<Tile<float>> values = {};
  /// A promise that `scale` is an `f16` number. With no offset, the matmul can then dequantise two weights at once.
  bool has_f16_scale = false;
};

/// A block of more weights than this is decoded in parts of this many, each by one thread.
inline constexpr int kPartWeights = 64;

/// How weights are stored: in blocks that `decode` reads, or else as plain numbers of type `element`.
struct BlockFormat {
  /// Gives the groups of one part of a block. Any weights may form a part, if each is in exactly one.
  using Decode = std::vector<WeightGroup> (*)(const BlockReader& block, const Index& part);

  int bytes = 0;
  /// In a block: 16, 32, 64, 128 or 256.
  int weights = 1;
  Decode decode = nullptr;
  DType element = DType::u8;
};

inline bool operator==(const BlockFormat& a, const BlockFormat& b) {
  return a.bytes == b.bytes && a.weights == b.weights && a.decode == b.decode && a.element == b.element;
}

/// The format of an element type, or of a struct with the members `kWeights` and `decode`.
template <class Block>
constexpr BlockFormat format_of() {
  if constexpr (is_element<Block>) {
    return {sizeof(Block), 1, nullptr, dtype_of<Block>};
  } else {
    return {sizeof(Block), Block::kWeights, Block::decode};
  }
}

}  // namespace tw::kernels
