// Written by tw aot. Do not edit it.
// clang-format off
// NOLINTBEGIN
#pragma once

#include <tilewright/c_api.h>
#ifdef __cplusplus
#include <tilewright/bundle.h>
#endif

// A macro must not replace the name of a kernel or a parameter.
#pragma push_macro("factor")
#undef factor
#pragma push_macro("imported")
#undef imported
#pragma push_macro("out")
#undef out
#pragma push_macro("quarters")
#undef quarters

// imported.twb.c defines these. A program that opens imported.twb as a file needs neither.
#ifdef __cplusplus
extern "C" {
#endif
extern const char imported_twb_bytes[];
extern const size_t imported_twb_size;
#ifdef __cplusplus
}
#endif

static inline tw_status imported_embedded(tw_bundle** bundle) {
  return tw_bundle_open_bytes(imported_twb_bytes, imported_twb_size, bundle);
}

static inline tw_status imported_quarters(
    const tw_bundle* bundle, tw_stream stream, tw_grid grid,
    int32_t* out,
    int32_t factor) {
  const void* const arguments[] = {&out, &factor};
  return tw_bundle_launch(bundle, "quarters", "i32*, i32; out, factor", stream, grid, arguments);
}

#ifdef __cplusplus
namespace imported {

class Bundle : public tw::Bundle {
 public:
  using tw::Bundle::Bundle;
  static Bundle embedded() { return {imported_twb_bytes, imported_twb_size}; }

  void quarters(
      const tw::Stream& stream, const tw::GridAt& grid,
      const tw::PointerArgument<int32_t>& out,
      const tw::ScalarArgument<int32_t>& factor) const {
    tw::Bundle::launch("quarters", "i32*, i32; out, factor", stream, grid,
                       {out.value(), factor.value()}, {});
  }
};

}  // namespace imported
#endif

#pragma pop_macro("factor")
#pragma pop_macro("imported")
#pragma pop_macro("out")
#pragma pop_macro("quarters")
// NOLINTEND
