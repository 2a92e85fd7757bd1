#pragma once

#include "tools/fuzz/case.h"
#include "tools/fuzz/choices.h"

namespace tw::fuzz {

enum class Focus : uint8_t { everything, indices };

struct Generated {
  Case test;
  std::vector<Choice> choices;
};

/// A valid kernel whose results the language defines, so that two devices must agree on them.
Generated generate(const Recipe& recipe, Focus focus = Focus::everything);

}  // namespace tw::fuzz
