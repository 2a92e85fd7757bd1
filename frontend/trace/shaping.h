#pragma once

#include <vector>

#include "frontend/trace/site.h"

namespace tw::tracer {

/// Each element is its coordinate along `axis`.
mlir::Value coordinates(Site& site, ExtentsRef shape, int axis);

/// `order` with its negative axes counted from the front. Fails unless it names each of `rank` axes once.
Extents check_order(Site& site, const std::vector<int>& order, int rank);

}  // namespace tw::tracer
