// Says what `tw aot` puts in a bundle.
#pragma once

#include <tilewright/detail/exports.h>
#include <tilewright/tilewright.h>

#include <optional>
#include <string>
#include <vector>

/// Starts the function that defines a bundle: `TW_BUNDLE(bundle) { bundle.add(kernel).variant(arguments...); }`
#define TW_BUNDLE(builder) extern "C" TW_API void tw_define_bundle(tw::BundleBuilder& builder)

namespace tw {

struct ExportOptions {
  /// Of the kernel's function in the header; by default the kernel's name.
  std::string name = {};
  /// For the header, one for each of the kernel's parameters, less a tuned one. By default they are numbered.
  std::vector<std::string> parameters = {};
  /// Each variant comes with the general one for its compiled-in values, which serves any run-time arguments.
  bool general = true;
};

/// Where the configs of a tuned kernel come from. T is the type of its last parameter, or NoValue.
template <class T>
struct TunedConfigs {
  /// An autotuner's file. Every choice for this kernel and its types goes into the bundle.
  std::string file = {};
  /// For a key that the file lacks. Without one, such a key is an error.
  std::optional<Config<T>> fallback = {};
};

template <class Signature>
class Export;

/// A kernel in a bundle.
template <class... P>
class Export<void(P...)> : detail::ExportBase {
 public:
  /// Adds what `kernel.prepare` would compile for these arguments, for each target. Pointers may be `nullptr`.
  const Export& variant(const detail::HostArgument<P>&... arguments) const { return variant(Options(), arguments...); }
  const Export& variant(const Options& options, const detail::HostArgument<P>&... arguments) const {
    add(/*config=*/-1, options, arguments...);
    return *this;
  }

  /// The same kernel, but its variants are only for this one of the bundle's targets, and for none if it is not one.
  Export only(const std::string& target) const { return {ExportBase::only(target), kernel_}; }

 private:
  friend class BundleBuilder;
  template <class, class>
  friend class TunedExport;

  Export(const ExportBase& base, const Kernel<void(P...)>& kernel) : ExportBase(base), kernel_(kernel) {}

  std::vector<detail::Candidate> configs(const detail::HostArgument<P>&... arguments) const {
    return ExportBase::configs(detail::Example<P...>(arguments...));
  }

  void add(int config, const Options& options, const detail::HostArgument<P>&... arguments) const {
    ExportBase::add(detail::Example<P...>(arguments...), config, [&](const Target& target, bool general) {
      return general ? kernel_.prepare_general(target, options, arguments...)
                     : kernel_.prepare(target, options, arguments...);
    });
  }

  Kernel<void(P...)> kernel_;
};

/// A kernel in a bundle, with its tuned configs.
template <class Signature, class T>
class TunedExport {
 public:
  /// Adds a variant of each config. `arguments` are the kernel's, but for the last, as for an Autotuner.
  template <class... Arguments>
  const TunedExport& variant(const Arguments&... arguments) const {
    const auto with_value = [&](const T& value, const auto& use) {
      if constexpr (std::is_same_v<T, NoValue>) {
        return use(arguments...);
      } else {
        return use(arguments..., value);
      }
    };
    int index = 0;
    for (const auto& config : with_value(T(), [&](const auto&... all) { return export_.configs(all...); }))
      with_value(detail::to_config<T>(config).value,
                 [&](const auto&... all) { export_.add(index++, config.options, all...); });
    return *this;
  }

 private:
  friend class BundleBuilder;
  explicit TunedExport(const Export<Signature>& plain) : export_(plain) {}

  Export<Signature> export_;
};

/// What TW_BUNDLE is given.
class TW_API BundleBuilder {
 public:
  template <class Signature>
  Export<Signature> add(const Kernel<Signature>& kernel, const ExportOptions& options = {},
                        const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {start(kernel, options, std::nullopt, file, line), kernel};
  }

  template <class T, class Signature>
  TunedExport<Signature, T> add_tuned(const Kernel<Signature>& kernel, const TunedConfigs<T>& configs,
                                      const ExportOptions& options = {}, const char* file = __builtin_FILE(),
                                      int line = __builtin_LINE()) {
    detail::ConfigSource source{configs.file, {}, detail::holds<T>, !std::is_same_v<T, NoValue>};
    if (configs.fallback) source.fallback = detail::to_candidate(*configs.fallback);
    return TunedExport<Signature, T>({start(kernel, options, source, file, line), kernel});
  }

  BundleBuilder(const BundleBuilder&) = delete;
  BundleBuilder& operator=(const BundleBuilder&) = delete;

 private:
  friend class detail::BundleDraft;
  explicit BundleBuilder(detail::BundleDraft& draft) : draft_(draft) {}

  detail::ExportBase start(const detail::KernelBase& kernel, const ExportOptions& options,
                           const std::optional<detail::ConfigSource>& source, const char* file, int line);

  detail::BundleDraft& draft_;
};

}  // namespace tw
