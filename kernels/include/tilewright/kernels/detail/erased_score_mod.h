// A score_mod of any type as one kernel parameter, for kernels that are compiled into the library.
#pragma once

#include <tilewright/kernels/detail/attention.h>

namespace tw::kernels::detail {

/// It refers to the score_mod, which must outlive the launch's call.
struct ErasedScoreMod {
  static constexpr int kMostValues = 16;

  ErasedScoreMod() = default;
  template <class ScoreMod>
  explicit ErasedScoreMod(const ScoreMod& given)
      : score_mod(&given),
        add([](tw::detail::Call& call, const void* own) {
          tw::detail::Binding<ScoreMod>::add(call, *static_cast<const ScoreMod*>(own));
        }),
        declare([](const void* own) -> AnyScoreMod {
          const auto held = std::make_shared<const ScoreMod>(
              tw::detail::Binding<ScoreMod>::declare(*static_cast<const ScoreMod*>(own)));
          return [held](const Tile<float>& scores, const ScorePlace& at) { return erased(*held)(scores, at); };
        }) {
    static_assert(tw::detail::Binding<ScoreMod>::kRunTimeValues <= kMostValues,
                  "a score_mod for the backward pass can bind 16 values, where one with a gradient counts as two");
  }

  explicit operator bool() const { return score_mod != nullptr; }

  const void* score_mod = nullptr;
  void (*add)(tw::detail::Call&, const void*) = nullptr;
  AnyScoreMod (*declare)(const void*) = nullptr;
  /// In the kernel.
  AnyScoreMod traced;
};

}  // namespace tw::kernels::detail

template <>
struct tw::detail::Binding<tw::kernels::detail::ErasedScoreMod> {
  using Host = kernels::detail::ErasedScoreMod;
  static constexpr int kRunTimeValues = Host::kMostValues;

  static void add(Call& call, const Host& host) {
    if (!host) return;
    add_key(call.constants, host.declare);
    host.add(call, host.score_mod);
  }
  static Host declare(Host host) {
    if (host) host.traced = host.declare(host.score_mod);
    return host;
  }
};
