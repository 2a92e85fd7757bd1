#include "tools/tw/record.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "frontend/aot/recording.h"
#include "runtime/bundle/contents.h"
#include "tools/tw/errors.h"
#include "tools/tw/files.h"
#include "tools/tw/inputs.h"
#include "tools/tw/process.h"

namespace tw::cli {
namespace {

namespace fs = std::filesystem;
using detail::BundleContents, detail::RecordedKernel, detail::RecordedVariant;

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(fs::absolute(fs::temp_directory_path()) / "tw-XXXXXX") {
    if (!mkdtemp(path_.data())) fail_with_errno("cannot create " + path_);
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

/// Keeps each variant once, in the order of their first coming.
class Collection {
 public:
  void add(std::string_view bytes, const std::string& origin) {
    BundleContents contents = detail::decode_bundle(bytes, origin);
    if (contents.recorded.empty())
      throw UsageError(origin + " was not recorded from a program, so it cannot be merged");
    devices_.insert(contents.recorded_on.begin(), contents.recorded_on.end());
    for (RecordedKernel& kernel : contents.recorded) {
      std::vector<RecordedVariant> variants = std::exchange(kernel.variants, {});
      auto& kept = kernels_.try_emplace({kernel.name, kernel.calls.fingerprint}, kernel).first->second.variants;
      for (RecordedVariant& variant : variants) {
        const auto is_same = [&](const RecordedVariant& other) {
          return other.image.target == variant.image.target && other.options == variant.options &&
                 other.assumptions == variant.assumptions;
        };
        if (std::ranges::none_of(kept, is_same)) kept.push_back(std::move(variant));
      }
    }
  }

  BundleContents contents() const {
    BundleContents all{.recorded_on = {devices_.begin(), devices_.end()}};
    for (const auto& [key, kernel] : kernels_) all.recorded.push_back(kernel);
    return all;
  }

 private:
  std::map<std::pair<std::string, std::string>, RecordedKernel> kernels_;
  std::set<std::string> devices_;
};

void record_run(const std::vector<std::string>& command, Collection& collection) {
  const TemporaryFolder folder;
  setenv(detail::kRecordVariable, folder.path().c_str(), 1);
  expect_success(command[0], run_program(command));
  // Sorted, so that the bundle does not depend on which compile ended first.
  std::set<std::string> parts;
  for (const fs::path& file : fs::directory_iterator(folder.path())) parts.insert(read_file(file));
  if (parts.empty())
    throw std::runtime_error(command[0] +
                             " compiled no kernel\n  it must link libtilewright, and launch on a GPU or on sim");
  if (parts.contains(""))
    throw std::runtime_error(command[0] +
                             " ended before all its kernels were recorded\n  call tw::wait_for_compiles() before it "
                             "ends with _exit or exec");
  for (const std::string& part : parts) collection.add(part, "the recording of " + command[0]);
}

}  // namespace

void record_bundle(const Recording& recording, const std::string& path) {
  expect_not_an_input(path, recording.bundles);
  expect_not_an_input(path, paths_named_by(recording.command));
  Collection collection;
  if (!recording.command.empty() && recording.targets.empty()) record_run(recording.command, collection);
  for (const std::string& target : recording.targets) {
    setenv("TW_DEVICE", ("sim:" + target).c_str(), 1);
    record_run(recording.command, collection);
    const auto is_for_target = [&](const RecordedKernel& kernel) {
      return std::ranges::any_of(kernel.variants, [&](const auto& each) { return each.image.target == target; });
    };
    if (std::ranges::none_of(collection.contents().recorded, is_for_target))
      throw std::runtime_error(fmt::format(
          "{} compiled nothing for {}\n  with --target, it must open the device 'auto'", recording.command[0], target));
  }
  for (const std::string& bundle : recording.bundles) collection.add(read_file(bundle), bundle);
  fs::create_directories(fs::absolute(path).parent_path());
  replace_file(path, detail::encode_bundle(collection.contents()));
}

}  // namespace tw::cli
