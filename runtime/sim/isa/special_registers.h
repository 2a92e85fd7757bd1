#pragma once

#include <optional>

#include "runtime/sim/code.h"

namespace tw::sim {

class Decoder;

/// %tid.x and the like. The caller gives it its row.
std::optional<SpecialRegister> find_special_register(std::string_view name, int capability);

/// %clock and the like, which count the cluster's steps. Emits the step that reads it.
std::optional<Row> read_clock(Decoder& d, std::string_view name);

}  // namespace tw::sim
