#include "tools/fuzz/shrink.h"

#include <algorithm>
#include <set>

namespace tw::fuzz {
namespace {

int64_t line_count(const Case& test) { return std::ranges::count(test.ir, '\n'); }

class Shrinker {
 public:
  Shrinker(Recipe recipe, const std::function<bool(const Case&)>& still_fails, int trials)
      : recipe_(std::move(recipe)), best_(generate(recipe_)), still_fails_(still_fails), trials_(trials) {}

  /// First takes only what drops many lines, since a small case is quick to try.
  Case run() {
    for (const int64_t least_saving : {8, 8, 1, 0, 0}) {
      // Outer choices first, and of those the later ones, on which less depends.
      std::multimap<int, Choice> choices;
      for (auto choice = best_.choices.rbegin(); choice != best_.choices.rend(); ++choice)
        choices.emplace(choice->depth, *choice);
      for (const auto& [depth, choice] : choices) {
        if (choice.value == 0 || attempt(choice.key, 0, least_saving) || least_saving > 0) continue;
        for (int64_t value = choice.value / 2; value > 0 && attempt(choice.key, value, 0);) value /= 2;
      }
    }
    return best_.test;
  }

 private:
  bool attempt(uint64_t key, int64_t value, int64_t least_saving) {
    if (trials_ <= 0 || std::ranges::find(best_.choices, key, &Choice::key) == best_.choices.end()) return false;
    Recipe recipe = recipe_;
    recipe.fixed[key] = value;
    Generated candidate = generate(recipe);
    if (line_count(best_.test) - line_count(candidate.test) < least_saving) return false;
    const std::string text = to_text(candidate.test);
    if (text != to_text(best_.test)) {
      if (!tried_.insert(std::hash<std::string>()(text)).second) return false;
      --trials_;
      if (!still_fails_(candidate.test)) return false;
    }
    recipe_ = std::move(recipe);
    best_ = std::move(candidate);
    return true;
  }

  Recipe recipe_;
  Generated best_;
  const std::function<bool(const Case&)>& still_fails_;
  int trials_;
  std::set<size_t> tried_;
};

}  // namespace

Case shrink(Recipe recipe, const std::function<bool(const Case&)>& still_fails, int most_trials) {
  return Shrinker(std::move(recipe), still_fails, most_trials).run();
}

}  // namespace tw::fuzz
