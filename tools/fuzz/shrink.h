#pragma once

#include <functional>

#include "tools/fuzz/generate.h"

namespace tw::fuzz {

/// The simplest case near `recipe`'s for which `still_fails` holds, found by making each choice simpler in turn.
/// Stops after `most_trials` calls of it.
Case shrink(Recipe recipe, const std::function<bool(const Case&)>& still_fails, int most_trials);

}  // namespace tw::fuzz
