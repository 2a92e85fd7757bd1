#pragma once

#include <string_view>

namespace tw::detail {

/// PTX that ends in this comment does not go through the driver's linker. Only then does the driver trade registers for
/// occupancy, as `ptxas` does: through the linker, one kernel took 242 registers in place of 72.
inline constexpr std::string_view kWholeProgramMark = "// whole program\n";

/// The unit attribute of a kernel that asks for it.
inline constexpr std::string_view kWholeProgramAttribute = "tile.whole_program";

}  // namespace tw::detail
