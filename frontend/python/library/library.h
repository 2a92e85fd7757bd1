#pragma once

#include <tilewright/python/caller.h>

namespace tw::detail::python {

/// What the module tilewright.kernels says of a function.
struct Signature {
  /// As "layer_norm(out, x, epsilon=1e-5)". The parameters that it leaves out are structs, whose fields are keywords.
  std::string declaration;
  std::string summary;
  /// Python's type for each parameter, and for each field of those that may be given as keywords.
  std::vector<std::string> types;
  std::vector<std::vector<std::pair<std::string, std::string>>> fields;
  bool has_result;

  std::string name() const { return declaration.substr(0, declaration.find('(')); }
};

struct Library {
  Entries entries;
  std::vector<Signature> signatures;
};

Library library();

/// A part of it, in a file apart since it comes from templates.
void add_products(Library& library);

}  // namespace tw::detail::python
