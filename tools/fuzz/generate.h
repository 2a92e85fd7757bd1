#pragma once

#include "tools/fuzz/case.h"
#include "tools/fuzz/choices.h"

namespace tw::fuzz {

struct Generated {
  Case test;
  std::vector<Choice> choices;
};

/// A valid kernel whose results the language defines, so that two devices must agree on them.
Generated generate(const Recipe& recipe);

}  // namespace tw::fuzz
