#include "runtime/sim/text.h"

#include <fmt/format.h>

namespace tw::sim {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace tw::sim
