#include "frontend/replay/recordings.h"

#include <fmt/ranges.h>
#include <tilewright/error.h>
#include <tilewright/use_bundle.h>

#include <cstdlib>
#include <list>
#include <mutex>
#include <set>
#include <unordered_map>

#include "runtime/bundle/contents.h"
#include "runtime/support/files.h"

namespace tw {
namespace detail::recordings {
namespace {

struct Store {
  void add(const std::string& path) {
    if (std::ranges::count(paths, path) > 0) return;
    std::error_code error;
    const auto bytes = read_file(path, error);
    if (!bytes)
      throw LaunchError(
          fmt::format("cannot read the bundle {}: {}\n  this program has no compiler: record its kernels with tw aot, "
                      "from a build that links libtilewright, and name the bundle with tw::use_bundle or TW_BUNDLE",
                      path, error.message()));
    BundleContents contents = decode_bundle(*bytes, path);
    if (contents.recorded.empty())
      throw LaunchError(fmt::format(
          "the bundle {} was not recorded from a program\n  make one with tw aot -o FILE -- PROGRAM", path));
    for (RecordedKernel& each : contents.recorded) {
      const RecordedKernel& kernel = kernels.emplace_back(std::move(each));
      by_fingerprint[kernel.calls.fingerprint].push_back(&kernel);
      most_calls = std::max(most_calls, kernel.calls.count);
      for (const RecordedAnswer& answer : kernel.calls.answers) answers.emplace(answer.question, &answer);
    }
    devices.insert(contents.recorded_on.begin(), contents.recorded_on.end());
    paths.push_back(path);
  }

  std::mutex mutex;
  std::vector<std::string> paths;
  std::set<std::string> devices;
  std::list<RecordedKernel> kernels;
  int64_t most_calls = 0;
  std::unordered_map<std::string, std::vector<const RecordedKernel*>> by_fingerprint;
  std::unordered_map<uint64_t, const RecordedAnswer*> answers;
};

// Never destroyed, since a static object's destructor may launch.
Store& store() {
  static auto* const only = new Store;
  return *only;
}

std::string default_path() {
  if (const char* named = secure_getenv("TW_BUNDLE"); named && *named) return named;
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).string() + ".twb";
}

std::unique_lock<std::mutex> lock_opened() {
  std::unique_lock lock(store().mutex);
  if (store().paths.empty()) store().add(default_path());
  return lock;
}

}  // namespace

std::optional<std::vector<int64_t>> answer_to(uint64_t question) {
  const auto lock = lock_opened();
  const auto found = store().answers.find(question);
  return found == store().answers.end() ? std::nullopt : std::optional(found->second->numbers);
}

int64_t most_calls() {
  const auto lock = lock_opened();
  return store().most_calls;
}

std::vector<const RecordedKernel*> find(const std::string& fingerprint) {
  const auto lock = lock_opened();
  const auto found = store().by_fingerprint.find(fingerprint);
  return found == store().by_fingerprint.end() ? std::vector<const RecordedKernel*>() : found->second;
}

bool has_kernel_named(std::string_view name) {
  const auto lock = lock_opened();
  return std::ranges::count(store().kernels, name, &RecordedKernel::name) > 0;
}

std::string description() {
  const auto lock = lock_opened();
  const std::string bundles = fmt::format("the bundle {}", fmt::join(store().paths, " or "));
  if (store().devices.empty()) return bundles;
  return fmt::format("{} (recorded on {})", bundles, fmt::join(store().devices, ", and on "));
}

}  // namespace detail::recordings

void use_bundle(const std::string& path) {
  const std::lock_guard lock(detail::recordings::store().mutex);
  detail::recordings::store().add(path);
}

}  // namespace tw
