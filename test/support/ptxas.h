// NVIDIA's assembler, which needs no GPU. A program that includes this defines TW_PTXAS as its path.
#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <filesystem>
#include <fstream>

namespace tw::test {

/// What `ptxas -v` says. The test fails if it refuses the PTX.
inline std::string ptxas_report(const std::string& ptx, const std::string& target) {
  const auto path = std::filesystem::temp_directory_path() / fmt::format("tw-spills-{}.ptx", getpid());
  std::ofstream(path) << ptx;
  std::string report;
  FILE* output =
      popen(fmt::format("'{}' -v -arch={} -o /dev/null '{}' 2>&1", TW_PTXAS, target, path.string()).c_str(), "r");
  REQUIRE(output != nullptr);
  for (int letter = 0; (letter = std::fgetc(output)) != EOF;) report += static_cast<char>(letter);
  const int status = pclose(output);
  std::filesystem::remove(path);
  INFO(report);
  CHECK(status == 0);
  return report;
}

/// Each thread's local memory, which is where registers spill.
inline int stack_bytes(const std::string& ptx, const std::string& target) {
  const std::string report = ptxas_report(ptx, target);
  const size_t end = report.find(" bytes stack frame");
  REQUIRE(end != std::string::npos);
  return std::stoi(report.substr(report.rfind(' ', end - 1)));
}

}  // namespace tw::test
