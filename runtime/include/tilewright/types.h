// The element types of tiles and buffers.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

// CUDA's own narrow floats, named here so that pointers to them can be passed without a CUDA header.
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;

namespace tw {

enum class DType : std::uint8_t { boolean, i8, u8, i16, u16, i32, u32, i64, u64, f8e4m3, f8e5m2, f16, bf16, f32, f64 };

namespace detail {

/// A float of 8 or 16 bits. It is made by one rounding, to nearest even, and computes as a `float`.
/// Formats of 8 bits saturate, infinity included. NaN stays NaN.
template <int ExponentBits, int FractionBits>
class NarrowFloat {
 public:
  using Bits = std::conditional_t<ExponentBits + FractionBits == 7, std::uint8_t, std::uint16_t>;

  NarrowFloat() = default;
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  explicit NarrowFloat(T value) : bits_(narrow(round_to_odd(value))) {}
  template <int E, int F>
  explicit NarrowFloat(NarrowFloat<E, F> value) : bits_(narrow(static_cast<float>(value))) {}

  static constexpr NarrowFloat from_bits(Bits bits) {
    NarrowFloat value{};
    value.bits_ = bits;
    return value;
  }
  constexpr Bits bits() const { return bits_; }

  /// The greatest finite value.
  static constexpr NarrowFloat max() { return from_bits(kMax); }

  operator float() const {
    const std::uint32_t magnitude = bits_ & (kSign - 1);
    std::uint32_t wide = (magnitude << (23 - FractionBits)) + ((127U - kBias) << 23);
    if (magnitude > kMax) {
      wide = kHasInfinity && magnitude == kMax + 1 ? 0x7f800000 : 0x7fc00000;
    } else if (ExponentBits < 8 && magnitude >> FractionBits == 0) {
      const float subnormal =
          static_cast<float>(magnitude) / static_cast<float>(1U << ((kBias - 1 + FractionBits) % 32));
      std::memcpy(&wide, &subnormal, sizeof wide);
    }
    if (bits_ & kSign) wide |= 0x80000000;
    float value = 0;
    std::memcpy(&value, &wide, sizeof value);
    return value;
  }

  constexpr NarrowFloat operator-() const { return from_bits(static_cast<Bits>(bits_ ^ kSign)); }

 private:
  static constexpr int kBias = (1 << (ExponentBits - 1)) - 1;
  static constexpr std::uint32_t kSign = 1U << (ExponentBits + FractionBits);
  static constexpr bool kHasInfinity = ExponentBits != 4;
  static constexpr std::uint32_t kMax = kHasInfinity ? kSign - (1U << FractionBits) - 1 : kSign - 2;

  // A double that rounds to a narrow float just as `value` itself would: what is lost sets the last bit.
  template <class T>
  static double round_to_odd(T value) {
    auto wide = static_cast<double>(value);
    if constexpr (sizeof(T) >= 8 && !std::is_same_v<T, double>) {
      const auto exact = static_cast<long double>(value);
      if (wide < exact || wide > exact) {
        std::uint64_t bits = 0;
        std::memcpy(&bits, &wide, sizeof bits);
        if ((wide > exact) == (exact > 0)) --bits;
        bits |= 1;
        std::memcpy(&wide, &bits, sizeof bits);
      }
    }
    return wide;
  }

  static Bits narrow(double value) {
    std::uint64_t wide = 0;
    std::memcpy(&wide, &value, sizeof wide);
    const std::uint32_t sign = wide >> 63 ? kSign : 0;
    wide &= ~0ULL >> 1;
    if (wide > 0x7ffULL << 52) return static_cast<Bits>(kSign - 1);

    const int exponent = static_cast<int>(wide >> 52) - 1023 + kBias;
    const int dropped = 52 - FractionBits + (exponent < 1 ? 1 - exponent : 0);
    if (dropped > 53) return static_cast<Bits>(sign);
    const std::uint64_t significand = (wide & ((1ULL << 52) - 1)) | 1ULL << 52;
    std::uint64_t magnitude = (significand + (1ULL << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
    if (exponent > 1) magnitude += static_cast<std::uint64_t>(exponent - 1) << FractionBits;
    if (magnitude > kMax) magnitude = sizeof(Bits) == 1 ? kMax : kMax + 1;
    return static_cast<Bits>(sign | magnitude);
  }

  Bits bits_;
};

}  // namespace detail

using f16 = detail::NarrowFloat<5, 10>;
using bf16 = detail::NarrowFloat<8, 7>;
/// Has no infinity; its greatest value is 448.
using f8e4m3 = detail::NarrowFloat<4, 3>;
using f8e5m2 = detail::NarrowFloat<5, 2>;

namespace detail {

/// The DType of T as a number, or -1.
template <class T>
constexpr int dtype_number() {
  if constexpr (std::is_same_v<T, bool>) {
    return static_cast<int>(DType::boolean);
  } else if constexpr (std::is_integral_v<T>) {
    constexpr DType kSigned = sizeof(T) == 1   ? DType::i8
                              : sizeof(T) == 2 ? DType::i16
                              : sizeof(T) == 4 ? DType::i32
                                               : DType::i64;
    return sizeof(T) > 8 ? -1 : static_cast<int>(kSigned) + std::is_unsigned_v<T>;
  } else if constexpr (std::is_same_v<T, f8e4m3> || std::is_same_v<T, __nv_fp8_e4m3>) {
    return static_cast<int>(DType::f8e4m3);
  } else if constexpr (std::is_same_v<T, f8e5m2> || std::is_same_v<T, __nv_fp8_e5m2>) {
    return static_cast<int>(DType::f8e5m2);
  } else if constexpr (std::is_same_v<T, f16> || std::is_same_v<T, __half>) {
    return static_cast<int>(DType::f16);
  } else if constexpr (std::is_same_v<T, bf16> || std::is_same_v<T, __nv_bfloat16>) {
    return static_cast<int>(DType::bf16);
  } else if constexpr (std::is_same_v<T, float>) {
    return static_cast<int>(DType::f32);
  } else {
    return std::is_same_v<T, double> ? static_cast<int>(DType::f64) : -1;
  }
}

template <class T>
constexpr DType checked_dtype() {
  static_assert(dtype_number<T>() >= 0,
                "an element is a bool, an integer of up to 64 bits or a float of up to 64 bits");
  return static_cast<DType>(dtype_number<T>());
}

}  // namespace detail

/// Whether a tile can hold T. CUDA's `half`, `__nv_bfloat16` and fp8 types count as ours. `const` is ignored.
template <class T>
inline constexpr bool is_element = detail::dtype_number<std::remove_cv_t<T>>() >= 0;

template <class T>
inline constexpr DType dtype_of = detail::checked_dtype<std::remove_cv_t<T>>();

constexpr bool is_float(DType type) { return type >= DType::f8e4m3; }
constexpr bool is_integer(DType type) { return type >= DType::i8 && type <= DType::u64; }
constexpr bool is_unsigned(DType type) { return is_integer(type) && static_cast<int>(type) % 2 == 0; }

/// In bytes.
constexpr int size_of(DType type) {
  constexpr int kSizes[] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 1, 1, 2, 2, 4, 8};
  return kSizes[static_cast<int>(type)];
}

/// "bool", "i8", "u8", ..., "f8e4m3", "f8e5m2", "f16", "bf16", "f32" or "f64".
constexpr const char* name_of(DType type) {
  constexpr const char* kNames[] = {"bool", "i8",     "u8",     "i16", "u16",  "i32", "u32", "i64",
                                    "u64",  "f8e4m3", "f8e5m2", "f16", "bf16", "f32", "f64"};
  return kNames[static_cast<int>(type)];
}

namespace detail {

/// Whether memory that holds `From` can be handed to a kernel that takes `To`.
template <class From, class To>
inline constexpr bool points_to =
    (std::is_const_v<To> || !std::is_const_v<From>) &&
    (std::is_same_v<std::remove_cv_t<From>, std::remove_cv_t<To>> ||
     (is_element<To> && dtype_number<std::remove_cv_t<From>>() == dtype_number<std::remove_cv_t<To>>()));

}  // namespace detail
}  // namespace tw
