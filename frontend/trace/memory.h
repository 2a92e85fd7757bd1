#pragma once

#include <tilewright/language/memory.h>

#include "frontend/trace/site.h"

namespace tw::tracer {

/// Memory holds a bool as a byte, and a pointer as an i64.
mlir::Type stored_type(Site& site, Element element);
mlir::Value to_stored(Site& site, mlir::Value value, Element element);
mlir::Value from_stored(Site& site, mlir::Value value, Element element);

/// Null for a plain `true`.
mlir::Value use_mask(Site& site, const Input& mask);

inline tile::Cache cache_of(Hints hints) { return static_cast<tile::Cache>(hints.cache); }
inline tile::Eviction eviction_of(Hints hints) { return static_cast<tile::Eviction>(hints.eviction); }

}  // namespace tw::tracer
