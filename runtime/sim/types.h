#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tw::sim {

// clang-format off
enum class Type : uint8_t {
  Pred, B8, B16, B32, B64, B128, U8, U16, U32, U64, S8, S16, S32, S64, U16x2, S16x2,
  F16, F16x2, BF16, BF16x2, TF32, F32, F64, E4M3, E5M2, E4M3x2, E5M2x2,
};
// clang-format on

/// From a name without its dot.
std::optional<Type> parse_type(std::string_view name);
int bits_of(Type type);
inline int bytes_of(Type type) { return bits_of(type) / 8; }
inline bool is_untyped(Type type) { return type >= Type::B8 && type <= Type::B128; }
inline bool is_signed(Type type) { return type >= Type::S8 && type <= Type::S64; }
inline bool is_integer(Type type) { return type >= Type::U8 && type <= Type::S64; }
inline bool is_float(Type type) { return type >= Type::F16; }
/// The type of each half of a packed pair; any other type itself.
Type element_of(Type type);
inline bool is_pair(Type type) { return element_of(type) != type; }

/// The low `bits` of `value`, extended to 64.
inline uint64_t zero_extend(uint64_t value, int bits) { return bits >= 64 ? value : value & ~(~uint64_t{0} << bits); }
inline int64_t sign_extend(uint64_t value, int bits) {
  return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}
inline uint64_t extend(uint64_t value, Type type) {
  return is_signed(type) ? static_cast<uint64_t>(sign_extend(value, bits_of(type))) : zero_extend(value, bits_of(type));
}

inline uint64_t round_up(uint64_t value, uint64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

enum class Space : uint8_t { Generic, Global, Constant, Shared, ClusterShared, Local, Parameter };

/// A shared address is `rank << 24 | offset`, and the first 1024 bytes are not the kernel's, both as on an H100.
constexpr int kSharedRankShift = 24;
constexpr uint32_t kSharedStart = 1024;
constexpr uint32_t shared_offset(uint64_t address) { return address & ((1U << kSharedRankShift) - 1); }

/// Where a space's addresses start among generic ones. No host pointer is so high.
constexpr uint64_t generic_base(Space space) {
  switch (space) {
    case Space::Shared:
    case Space::ClusterShared:
      return 0x7f00'0001'0000'0000;
    case Space::Local:
      return 0x7f00'0002'0000'0000;
    case Space::Parameter:
      return 0x7f00'0003'0000'0000;
    default:
      return 0;
  }
}

constexpr Space space_of_generic(uint64_t address) {
  for (Space space : {Space::ClusterShared, Space::Local, Space::Parameter})
    if (address >> 32 == generic_base(space) >> 32) return space;
  return Space::Global;
}

}  // namespace tw::sim
