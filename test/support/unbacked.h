#pragma once

#include <tilewright/tensor_ref.h>

namespace tw::test {

inline uintptr_t last_unbacked_address = 0;

/// A view for a WarmUp, with no memory behind it. Unlike views of `nullptr`, no two overlap.
template <class T, class... Sizes>
auto unbacked(Sizes... sizes) {
  last_unbacked_address += uintptr_t{1} << 32;
  return view(reinterpret_cast<T*>(last_unbacked_address), sizes...);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace tw::test
