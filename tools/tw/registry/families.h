// Each family of kernels adds its entries in a file of its own.
#pragma once

#include "tools/tw/registry/registry.h"

namespace tw::cli {

using Registry = std::vector<LibraryKernel>;

void add_elementwise(Registry& all);
void add_norms(Registry& all);
void add_reductions(Registry& all);
void add_rows(Registry& all);
void add_sampling(Registry& all);
void add_experts(Registry& all);
void add_matmuls(Registry& all);
void add_quantized(Registry& all);
void add_attention(Registry& all);
void add_rope(Registry& all);
void add_training(Registry& all);

struct Description {
  /// As in Signature.
  std::string declaration;
  std::string summary;
  /// The settings of its problem with their defaults, as "rows=64 top_p=0.9 dtype=f32|f16". The default of a real
  /// number has a point, and that of a choice comes first.
  std::string settings;
  void (*problem)(Problem&);
};

/// Adds a kernel that has no overloads yet.
LibraryKernel& add_described(Registry& all, const Description& description);

}  // namespace tw::cli
