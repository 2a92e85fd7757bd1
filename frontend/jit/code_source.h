// Where a variant's code comes from. libtilewright compiles it (compiled_code.cpp), and libtilewright_aot finds it in a
// bundle (frontend/replay/). Each also has its own definitions of what traced_ir.h declares.
#pragma once

#include "frontend/jit/variant.h"

namespace tw::detail {

/// What the code for these arguments assumes of them, given all that holds of them. Signatures that get the same answer
/// share a variant. Throws LaunchError if there can be no such code.
std::vector<Assumption> assumptions_to_use(const CompileRequest& request, const Call& call);

Image image_of(const Variant& variant);

/// Tells `tw aot -- PROGRAM` of a variant that the program may need. `backend` may be null.
void record_if_asked(const std::shared_ptr<Variant>& variant, const Backend* backend);

}  // namespace tw::detail
