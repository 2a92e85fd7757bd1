#include "tools/fuzz/choices.h"

#include <algorithm>
#include <string_view>

namespace tw::fuzz {

uint64_t Choices::key(Site site) {
  const std::string_view path = site.file_name();
  uint64_t place = site.line();
  for (const char letter : path.substr(path.rfind('/') + 1)) place = mix(place, letter);
  return mix(mix(scopes_.back().key, place), scopes_.back().visits[place]++);
}

int64_t Choices::below(int64_t count, Site site) {
  const uint64_t bits = key(site);
  return settle(bits, static_cast<int64_t>(bits % count), count);
}

bool Choices::chance(double probability, Site site) {
  const uint64_t bits = key(site);
  return settle(bits, static_cast<double>(bits >> 11) * 0x1p-53 < probability ? 1 : 0, 2) != 0;
}

int64_t Choices::settle(uint64_t key, int64_t value, int64_t count) {
  if (const auto fixed = recipe_.fixed.find(key); fixed != recipe_.fixed.end())
    value = std::min(fixed->second, count - 1);
  made_.push_back({key, value, static_cast<int>(scopes_.size()) - 1});
  return value;
}

}  // namespace tw::fuzz
