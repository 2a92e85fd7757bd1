// Between one tile and a list of them.
#pragma once

#include <tilewright/language.h>

#include <vector>

namespace tw::kernels {

/// The tiles end to end.
template <class T>
Tile<T> concat_all(const std::vector<Tile<T>>& parts, int axis) {
  if (parts.size() == 1) return parts.front();
  const auto middle = parts.begin() + std::ssize(parts) / 2;
  return concat(concat_all<T>({parts.begin(), middle}, axis), concat_all<T>({middle, parts.end()}, axis), axis);
}

/// The tiles along a new axis.
template <class T>
Tile<T> stack(std::vector<Tile<T>> parts, int axis) {
  for (Tile<T>& part : parts) part = expand_dims(part, axis);
  return concat_all(parts, axis);
}

/// The tiles along the last axis.
template <class T>
std::vector<Tile<T>> unstack(const Tile<T>& x) {
  std::vector<Tile<T>> parts;
  for (int64_t i = 0; i < x.size(-1); ++i) parts.push_back(squeeze(slice(x, axis(-1), i, i + 1), -1));
  return parts;
}

}  // namespace tw::kernels
