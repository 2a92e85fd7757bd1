// A program's place in the grid.
#pragma once

#include <tilewright/language/tile.h>

namespace tw {

/// This program's coordinate along axis 0, 1 or 2 of the grid. Programs run in no promised order.
TW_API Index program_id(detail::Dimension axis, Location where = Location::here());

/// The size of the grid along axis 0, 1 or 2.
TW_API Index num_programs(detail::Dimension axis, Location where = Location::here());

struct GridPlace {
  Index row, col;
};

/// The `id`th of `rows` by `cols` places, visited down the columns of `group` rows at a time.
/// Programs that run together then share operands in the L2 cache.
TW_API GridPlace grouped_order(detail::Offset id, detail::Offset rows, detail::Offset cols, detail::Offset group,
                               Location where = Location::here());

/// Orders all of this program's earlier memory accesses before all of its later ones.
TW_API void barrier(Location where = Location::here());

/// Waits until the launch before this one has finished and its stores are visible.
TW_API void wait_for_prior_grid(Location where = Location::here());

/// Lets a dependent launch start, once every program has called this or finished.
TW_API void release_next_grid(Location where = Location::here());

}  // namespace tw
