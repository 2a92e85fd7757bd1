#include "runtime/sim/types.h"

#include <array>

namespace tw::sim {
namespace {

struct TypeRow {
  std::string_view name;
  int bits;
};

// In the order of `Type`.
constexpr std::array<TypeRow, 27> kTypes = {{
    {"pred", 1},   {"b8", 8},     {"b16", 16}, {"b32", 32},   {"b64", 64},    {"b128", 128},  {"u8", 8},
    {"u16", 16},   {"u32", 32},   {"u64", 64}, {"s8", 8},     {"s16", 16},    {"s32", 32},    {"s64", 64},
    {"u16x2", 32}, {"s16x2", 32}, {"f16", 16}, {"f16x2", 32}, {"bf16", 16},   {"bf16x2", 32}, {"tf32", 32},
    {"f32", 32},   {"f64", 64},   {"e4m3", 8}, {"e5m2", 8},   {"e4m3x2", 16}, {"e5m2x2", 16},
}};

}  // namespace

std::optional<Type> parse_type(std::string_view name) {
  for (size_t i = 0; i < kTypes.size(); ++i)
    if (kTypes[i].name == name) return static_cast<Type>(i);
  return std::nullopt;
}

int bits_of(Type type) { return kTypes[static_cast<size_t>(type)].bits; }

Type element_of(Type type) {
  switch (type) {
    case Type::U16x2:
      return Type::U16;
    case Type::S16x2:
      return Type::S16;
    case Type::F16x2:
      return Type::F16;
    case Type::BF16x2:
      return Type::BF16;
    case Type::E4M3x2:
      return Type::E4M3;
    case Type::E5M2x2:
      return Type::E5M2;
    default:
      return type;
  }
}

}  // namespace tw::sim
