#pragma once

#include <catch2/catch.hpp>
#include <fstream>
#include <sstream>

#include "test/runtime/bundle/version1/sample.twb.h"

namespace tw::test {

using Catch::Contains;

inline const std::string kStoredBundle = TW_BUNDLE_TEST_DIR "/version1/sample.twb";

inline std::string stored_bytes(const std::string& path = kStoredBundle) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

/// The bundle that was stored, or the one that this build has made.
inline sample::Bundle sample_bundle(bool stored) {
  return stored ? sample::Bundle(kStoredBundle) : sample::Bundle::embedded();
}

/// Both simulators, and the first GPU if there is one.
inline std::vector<Device> ptx_devices() {
  std::vector devices = {Device::open("sim:sm_80"), Device::open("sim")};
  if (Device::gpu_count() > 0) devices.push_back(Device::open("cuda:0"));
  return devices;
}

struct Pair {
  std::int16_t first, second, unused;
};

}  // namespace tw::test
