// A kernel's memory cache, and the choice of a variant for each launch.
#pragma once

#include <tilewright/kernel.h>
#include <tilewright/warm_up.h>

#include <map>

#include "frontend/jit/variant.h"
#include "runtime/support/lookup_table.h"

namespace tw::detail {

/// What CompilePolicy::forbid throws.
class CompileForbidden : public LaunchError {
 public:
  using LaunchError::LaunchError;
};

class KernelState {
 public:
  KernelState(std::string name, const Options& options, std::shared_ptr<const void> function, KernelBase::Reads reads,
              std::vector<std::string> types)
      : name(std::move(name)),
        options(options),
        function_(std::move(function)),
        reads_(reads),
        types_(std::move(types)) {}

  /// On a GPU, from the third launch with a signature, this takes no lock and allocates nothing.
  void launch(const Stream& stream, const Grid& grid, const Options& launch_options, const Call& call);

  /// Traces if need be, and gives the variant, which may not be compiled yet. `backend` may be null. Without a
  /// `grid`, raw pointers overlap only by their first elements.
  std::shared_ptr<LoadedVariant> prepare(const std::string& target, Backend* backend, const Options& launch_options,
                                         const Call& call, bool general, const Grid* grid = nullptr);

  /// Throws a LaunchError with the user's line and the kernel's name before the message.
  [[noreturn]] void rethrow_at(const LaunchError& error, const char* file, int line) const;

  const std::string name;
  const Options options;
  const std::shared_ptr<Counters> counters = std::make_shared<Counters>();
  /// A CompilePolicy, or -1 for that of the process.
  std::atomic<int> own_policy = -1;

 private:
  /// All that was made for one set of compile-time values.
  struct Family {
    std::shared_ptr<Trace> trace;
    /// The key of each parameter.
    std::vector<std::string> constants;
    std::vector<std::shared_ptr<LoadedVariant>> loaded;
    /// Those general variants that were asked for as such.
    std::vector<LoadedVariant*> general;
    bool made_by_launch = false;
  };

  /// What launches with one signature run: `exact` once it is ready, and until then `stand_in`. Either may be null.
  struct Slot {
    std::atomic<LoadedVariant*> exact, stand_in;
  };

  struct Request {
    const Call& call;
    std::string target;
    Backend* backend;
    Settings settings;
    std::span<const Assumption> assumptions;

    /// Those of `assumptions` that the family's code for this request makes.
    std::vector<Assumption> assumptions_in(const Family& family) const;

    /// Whether `loaded` differs from the request in its assumptions at most.
    bool is_akin(const LoadedVariant& loaded) const {
      return loaded.backend == backend && loaded.variant->target == target && loaded.variant->settings == settings;
    }
  };

  CompilePolicy policy() const;
  void warm_up(WarmUp& warm_up, const Device& device, const Grid& grid, const Options& launch_options,
               const Call& call);
  const TracedIr& traced_ir(const Device& device, const Settings& settings, const Call& call,
                            const FlatArguments& flat);
  LoadedVariant& choose(Request request, LookupTable<Slot>::Key key);
  Family& traced_family(const Request& request, CompilePolicy policy, bool by_launch);

  // These need `mutex_`.
  static LoadedVariant* find(const Family& family, const Request& request);
  static LoadedVariant& find_or_add(Family& family, const Request& request);
  static LoadedVariant& add_general(Family& family, const Request& request);
  static LoadedVariant* best_stand_in(const Family& family, const Request& request, CompilePolicy policy);
  [[noreturn]] void refuse_compile(const Request& request) const;
  void warn_of_many_traces();

  const std::shared_ptr<const void> function_;
  const KernelBase::Reads reads_;
  const std::vector<std::string> types_;
  LookupTable<Slot> slots_;
  /// By the compile-time values.
  LookupTable<const Trace*> traces_;

  /// Never held while tracing or compiling.
  std::mutex mutex_;
  std::map<std::string, Family, std::less<>> families_;
  bool warned_ = false;
};

}  // namespace tw::detail
