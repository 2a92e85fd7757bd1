#include "tools/fuzz/types.h"

#include <fmt/ranges.h>
#include <tilewright/types.h>

#include <array>
#include <bit>
#include <numeric>

namespace tw::fuzz {
namespace {

struct Description {
  const char* name;
  int bits;
};

constexpr std::array<Description, 11> kElements = {{{"i1", 1},
                                                    {"i8", 8},
                                                    {"i16", 16},
                                                    {"i32", 32},
                                                    {"i64", 64},
                                                    {"f8E4M3FN", 8},
                                                    {"f8E5M2", 8},
                                                    {"f16", 16},
                                                    {"bf16", 16},
                                                    {"f32", 32},
                                                    {"f64", 64}}};

}  // namespace

int bits_of(Element element) { return kElements[static_cast<size_t>(element)].bits; }

const char* name_of(Element element) { return kElements[static_cast<size_t>(element)].name; }

std::optional<Element> element_named(std::string_view name) {
  for (size_t i = 0; i < kElements.size(); ++i)
    if (name == kElements[i].name) return static_cast<Element>(i);
  return std::nullopt;
}

Element integer_of(int bits) { return element_named(fmt::format("i{}", bits)).value_or(Element::i64); }

uint64_t encode(Element element, double value) {
  switch (element) {
    case Element::e4m3:
      return f8e4m3(value).bits();
    case Element::e5m2:
      return f8e5m2(value).bits();
    case Element::f16:
      return f16(value).bits();
    case Element::bf16:
      return bf16(value).bits();
    case Element::f32:
      return std::bit_cast<uint32_t>(static_cast<float>(value));
    case Element::f64:
      return std::bit_cast<uint64_t>(value);
    default:
      return static_cast<uint64_t>(static_cast<int64_t>(value)) & ~uint64_t{0} >> (64 - bits_of(element));
  }
}

double decode(Element element, uint64_t bits) {
  const int unused = 64 - bits_of(element);
  switch (element) {
    case Element::e4m3:
      return f8e4m3::from_bits(bits);
    case Element::e5m2:
      return f8e5m2::from_bits(bits);
    case Element::f16:
      return f16::from_bits(bits);
    case Element::bf16:
      return bf16::from_bits(bits);
    case Element::f32:
      return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case Element::f64:
      return std::bit_cast<double>(bits);
    default:
      return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
  }
}

int64_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

std::string Type::text() const {
  const char* name = is_pointer ? "!tile.ptr" : name_of(element);
  return shape.empty() ? name : fmt::format("tensor<{}x{}>", fmt::join(shape, "x"), name);
}

}  // namespace tw::fuzz
