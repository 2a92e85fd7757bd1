// The driver's own PTX compiler, called directly.
#pragma once

#include <optional>
#include <string>

namespace tw::detail {

/// The machine code that loading `ptx` as a module would make for a GPU of this compute capability, with line tables.
/// Empty if the driver does not offer its compiler, or if that refuses the PTX.
std::optional<std::string> compile_whole_program(const std::string& ptx, int compute_capability);

}  // namespace tw::detail
