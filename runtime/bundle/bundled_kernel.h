// One kernel of an open bundle: the choice of a config for a key, and of a variant for a launch.
#pragma once

#include <mutex>

#include "runtime/bundle/contents.h"
#include "runtime/launch/loaded_image.h"
#include "runtime/support/lookup_table.h"

namespace tw::detail {

class BundledKernel {
 public:
  explicit BundledKernel(StoredKernel stored);

  const StoredKernel& stored() const { return stored_; }
  /// A value for each run-time parameter, with its type and nothing else.
  std::span<const RunTimeValue> types() const { return types_; }

  /// Throws LaunchError unless the caller's header gives the kernel the signature that it has here.
  void check_signature(std::string_view signature) const;

  const StoredConfig& config_for(const DeviceInfo& device, std::span<const int64_t> key) const;

  /// The arguments must be those of the signature. Once a variant is loaded, this takes no lock and allocates nothing.
  void launch(const Stream& stream, const Grid& grid, std::span<const RunTimeValue> given,
              std::span<const int64_t> constants, const void* config) const;

  void load(Backend& backend) const;

 private:
  struct Request {
    const DeviceInfo& device;
    std::span<const int64_t> constants;
    int config;
    std::span<const Assumption> assumptions;
    /// Without a grid, every guard is taken to hold.
    const Dimensions* grid = nullptr;
    std::span<const uint64_t> words = {};
  };

  int index_of(const void* config) const;
  const StoredVariant* find(const Request& request) const;
  [[noreturn]] void refuse(const Request& request, const RunTimeValues& arguments) const;
  const LoadedImage& loaded(Backend& backend, const StoredVariant& variant) const;

  /// Its variants are in order of merit.
  StoredKernel stored_;
  std::string signature_;
  std::vector<RunTimeValue> types_;
  /// The argument words that some variant assumes to be 1.
  std::vector<unsigned> unit_words_;

  mutable LookupTable<LoadedImage> loaded_;
  mutable std::mutex loading_;
};

}  // namespace tw::detail
