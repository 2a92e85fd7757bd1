// The types of the IR, as the fuzzer writes them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tw::fuzz {

enum class Element : uint8_t { i1, i8, i16, i32, i64, e4m3, e5m2, f16, bf16, f32, f64 };

constexpr bool is_float(Element element) { return element >= Element::e4m3; }
constexpr bool is_fp8(Element element) { return element == Element::e4m3 || element == Element::e5m2; }
int bits_of(Element element);
inline int bytes_of(Element element) { return (bits_of(element) + 7) / 8; }
const char* name_of(Element element);
std::optional<Element> element_named(std::string_view name);
Element integer_of(int bits);

/// The bits of the value of `element` that is nearest to `value`.
uint64_t encode(Element element, double value);
/// An integer is read as signed.
double decode(Element element, uint64_t bits);

using Shape = std::vector<int64_t>;

int64_t count_of(const Shape& shape);

struct Type {
  Element element = Element::i64;
  /// Empty for a scalar.
  Shape shape;
  /// Then `element` is what it points at.
  bool is_pointer = false;

  Type of(Element other) const { return {other, shape}; }
  Type shaped(Shape other) const { return {element, std::move(other), is_pointer}; }
  int rank() const { return static_cast<int>(shape.size()); }
  std::string text() const;

  bool operator==(const Type&) const = default;
};

}  // namespace tw::fuzz
