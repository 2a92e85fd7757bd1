#include "frontend/jit/kernel_state.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "frontend/explain/explain.h"
#include "frontend/jit/alias_check.h"
#include "frontend/jit/code_source.h"

namespace tw {
namespace {

std::atomic<CompilePolicy> process_policy = CompilePolicy::wait;

}  // namespace

void set_compile_policy(CompilePolicy policy) { process_policy = policy; }

namespace detail {
namespace {

std::vector<std::string> constants_of(const Call& call) {
  std::vector<std::string> keys;
  size_t begin = 0;
  for (const size_t end : std::span(call.constant_ends, call.parameter_count)) {
    keys.emplace_back(call.constants.view().substr(begin, end - begin));
    begin = end;
  }
  return keys;
}

/// Whether the call has memory behind every view and pointer that is not null, as one that only warms up need not.
bool has_real_memory(Backend& backend, const Call& call) {
  bool has_some = false;
  for (const RunTimeValue& value : call) {
    const AddressRange range = known_range(value);
    if (!value.is_pointer || range.begin == range.end) continue;
    if (value.memory == kUnknownMemory && backend.allocation_at(std::bit_cast<void*>(value.bits)).empty()) return false;
    has_some = true;
  }
  return has_some;
}

bool is_checking_simulator(const DeviceInfo& device) {
  return device.name.starts_with("sim") && !device.name.ends_with(":unchecked");
}

/// A graph keeps the code that it captured, so a capture waits for the variant that suits the launch.
LoadedVariant& finished_or(LoadedVariant& exact, LoadedVariant& stand_in) {
  try {
    exact.finish();
    return exact;
  } catch (const KernelError&) {
    return stand_in;
  }
}

}  // namespace

std::vector<Assumption> KernelState::Request::assumptions_in(const Family& family) const {
  return assumptions_to_use({family.trace->ir(), settings, assumptions, target}, call);
}

CompilePolicy KernelState::policy() const {
  const int own = own_policy.load(std::memory_order_relaxed);
  return own < 0 ? process_policy.load(std::memory_order_relaxed) : static_cast<CompilePolicy>(own);
}

void KernelState::launch(const Stream& stream, const Grid& grid, const Options& launch_options, const Call& call) {
  if (WarmUp* current = WarmUp::current()) return warm_up(*current, stream.device(), grid, launch_options, call);
  Backend* backend = &Handles::backend(stream.device());
  check_options(launch_options);
  FlatArguments flat(call, backend->memory());
  const auto programs = checked_grid(grid);
  if (!programs) return;

  const Settings settings = resolve(options, launch_options);
  bool is_bounded = true;
  if (flat.needs_reach() || flat.has_ones()) {
    const TracedIr& ir = traced_ir(stream.device(), settings, call, flat);
    flat.note_ones(ir.strides);
    if (flat.needs_reach()) is_bounded = flat.add_reach(call, ir.reach, *programs);
  }
  const std::string_view assumptions(reinterpret_cast<const char*>(flat.assumptions().data()),
                                     flat.assumptions().size_bytes());
  const LookupTable<Slot>::Key key = {bytes_of(backend), bytes_of(settings), assumptions, call.constants.view()};
  const Slot* slot = slots_.find(key);
  LoadedVariant* loaded = slot ? slot->exact.load(std::memory_order_acquire) : nullptr;
  if (slot && (loaded ? !loaded->ready() : policy() == CompilePolicy::forbid))
    loaded = slot->stand_in.load(std::memory_order_acquire);
  if (!loaded) {
    loaded = &choose({call, target_of(stream.device()), backend, settings, flat.assumptions()}, key);
    slot = slots_.find(key);
    explain::launch_if_asked(*loaded->variant, {stream, *programs, call, flat.values()});
  }
  LoadedVariant* exact = slot->exact.load(std::memory_order_acquire);
  if (exact && exact != loaded && backend->is_capturing(stream.native())) loaded = &finished_or(*exact, *loaded);

  if (reads_ == KernelBase::Reads::anything) loaded->variant->trace->check_at_launch(call, backend->info().is_gpu);
  if (!is_bounded && !backend->info().is_gpu && is_checking_simulator(backend->info()))
    check_aliasing(*backend, loaded->variant->request(), *programs, call, flat.values());
  loaded->launch(stream.native(), *programs, flat.values());
}

void KernelState::warm_up(WarmUp& warm_up, const Device& device, const Grid& grid, const Options& launch_options,
                          const Call& call) {
  Backend* backend = &Handles::backend(device);
  if (warm_up.has_waited_ && has_real_memory(*backend, call))
    throw LaunchError(
        "a tw::WarmUp is still alive after its wait(), so this launch would run nothing\n"
        "  end the WarmUp's scope before the real launches; to warm up more, make another");
  const bool named = !warm_up.target_.empty();
  warm_up.add(prepare(named ? warm_up.target_ : target_of(device), named ? nullptr : backend, launch_options, call,
                      warm_up.variant_ == WarmUp::Variant::general, &grid));
}

const TracedIr& KernelState::traced_ir(const Device& device, const Settings& settings, const Call& call,
                                       const FlatArguments& flat) {
  if (const Trace* const* trace = traces_.find({call.constants.view()})) return (*trace)->ir();
  const Request request{call, target_of(device), &Handles::backend(device), settings, flat.assumptions()};
  return traced_family(request, policy(), /*by_launch=*/true).trace->ir();
}

LoadedVariant& KernelState::choose(Request request, LookupTable<Slot>::Key key) {
  const CompilePolicy now = policy();
  Family& family = traced_family(request, now, /*by_launch=*/true);
  const std::vector<Assumption> used = request.assumptions_in(family);
  request.assumptions = used;

  std::unique_lock lock(mutex_);
  LoadedVariant* exact = now == CompilePolicy::forbid ? find(family, request) : &find_or_add(family, request);
  LoadedVariant* general = now == CompilePolicy::background ? &add_general(family, request) : nullptr;
  LoadedVariant* stand_in = exact && exact->ready() ? nullptr : best_stand_in(family, request, now);
  if (!exact && !stand_in) refuse_compile(request);
  lock.unlock();

  if (general && general != stand_in) general->finish_in_background();
  if (stand_in) {
    if (exact && exact != stand_in) exact->finish_in_background();
    try {
      stand_in->finish();
    } catch (const KernelError&) {  // a variant that assumes less can need more than the device has
      if (!exact) throw;
      stand_in = nullptr;
    }
  }
  if (!stand_in) exact->finish();

  lock.lock();
  if (Slot* slot = slots_.find(key)) {
    if (stand_in) slot->stand_in = stand_in;
    if (exact) slot->exact = exact;
  } else {
    slots_.insert(key, exact, stand_in);
  }
  return stand_in ? *stand_in : *exact;
}

std::shared_ptr<LoadedVariant> KernelState::prepare(const std::string& target, Backend* backend,
                                                    const Options& launch_options, const Call& call, bool general,
                                                    const Grid* grid) {
  check_options(launch_options);
  FlatArguments flat(call, kUnknownMemory);
  const std::vector<Assumption> nothing = general_assumptions(call);
  Request request{call, target, backend, resolve(options, launch_options), general ? nothing : flat.assumptions()};
  const CompilePolicy now = policy();
  Family& family = traced_family(request, now, /*by_launch=*/false);
  flat.note_ones(family.trace->ir().strides);
  if (const auto programs = grid && flat.needs_reach() ? checked_grid(*grid) : std::nullopt)
    flat.add_reach(call, family.trace->ir().reach, *programs);
  const std::vector<Assumption> used = request.assumptions_in(family);
  request.assumptions = used;

  std::unique_lock lock(mutex_);
  if (now == CompilePolicy::forbid && !find(family, request)) refuse_compile(request);
  LoadedVariant& loaded = general ? add_general(family, request) : find_or_add(family, request);
  lock.unlock();
  explain::variant_if_asked(*loaded.variant);
  return loaded.shared_from_this();
}

KernelState::Family& KernelState::traced_family(const Request& request, CompilePolicy policy, bool by_launch) {
  std::unique_lock lock(mutex_);
  auto place = families_.find(request.call.constants.view());
  if (policy == CompilePolicy::forbid && (place == families_.end() || place->second.loaded.empty()))
    refuse_compile(request);
  if (place == families_.end()) {
    Family family{.trace = std::make_shared<Trace>(name, counters),
                  .constants = constants_of(request.call),
                  .made_by_launch = by_launch};
    place = families_.emplace(request.call.constants.view(), std::move(family)).first;
    if (by_launch) warn_of_many_traces();
  }
  lock.unlock();
  place->second.trace->record(request.call, by_launch);
  lock.lock();
  if (!traces_.find({place->first})) traces_.insert({place->first}, place->second.trace.get());
  return place->second;
}

LoadedVariant* KernelState::find(const Family& family, const Request& request) {
  for (const auto& loaded : family.loaded)
    if (request.is_akin(*loaded) && std::ranges::equal(loaded->variant->assumptions, request.assumptions))
      return loaded.get();
  return nullptr;
}

LoadedVariant& KernelState::find_or_add(Family& family, const Request& request) {
  if (LoadedVariant* loaded = find(family, request)) return *loaded;
  const auto elsewhere = std::ranges::find_if(family.loaded, [&](const auto& loaded) {
    const Variant& variant = *loaded->variant;
    return variant.target == request.target && variant.settings == request.settings &&
           std::ranges::equal(variant.assumptions, request.assumptions);
  });
  auto variant = elsewhere != family.loaded.end()
                     ? (*elsewhere)->variant
                     : std::make_shared<Variant>(family.trace, request.target, request.settings, request.assumptions);
  record_if_asked(variant, request.backend);
  return *family.loaded.emplace_back(std::make_shared<LoadedVariant>(std::move(variant), request.backend));
}

LoadedVariant& KernelState::add_general(Family& family, const Request& request) {
  const std::vector<Assumption> nothing = general_assumptions(request.call);
  LoadedVariant& loaded =
      find_or_add(family, {request.call, request.target, request.backend, request.settings, nothing});
  if (std::ranges::count(family.general, &loaded) == 0) family.general.push_back(&loaded);
  return loaded;
}

LoadedVariant* KernelState::best_stand_in(const Family& family, const Request& request, CompilePolicy policy) {
  const auto general =
      std::ranges::find_if(family.general, [&](const LoadedVariant* each) { return request.is_akin(*each); });
  if (policy == CompilePolicy::wait && general == family.general.end()) return nullptr;
  // One that is ready beats one that is on its way.
  const auto merit = [&](const LoadedVariant& loaded) {
    const bool is_general = general != family.general.end() && *general == &loaded;
    return std::tuple(loaded.ready(), !loaded.ready() && is_general, strength(loaded.variant->assumptions));
  };
  LoadedVariant* best = nullptr;
  for (const auto& loaded : family.loaded)
    if (request.is_akin(*loaded) && serves(loaded->variant->assumptions, request.assumptions) &&
        (loaded->ready() || !loaded->has_failed()) && (!best || merit(*loaded) > merit(*best)))
      best = loaded.get();
  return best;
}

void KernelState::refuse_compile(const Request& request) const {
  const std::vector<std::string> constants = constants_of(request.call);
  std::optional<std::vector<std::string>> fewest;
  for (const auto& [key, family] : families_) {
    for (const auto& loaded : family.loaded) {
      const Variant& variant = *loaded->variant;
      std::vector<std::string> news = broken_assumptions(request.call, variant.assumptions, request.assumptions);
      for (size_t i = 0; i < constants.size(); ++i)
        if (constants[i] != family.constants[i])
          news.push_back(fmt::format("argument {} ({}) is compiled in, and has a new value", i + 1, types_[i]));
      if (variant.settings != request.settings)
        news.push_back(
            fmt::format("the options are {}, not {}", to_string(request.settings), to_string(variant.settings)));
      if (loaded->backend != request.backend || variant.target != request.target)
        news.push_back(fmt::format("it is for {}", request.backend ? request.backend->info().name : request.target));
      if (news.empty())
        news.emplace_back(loaded->has_failed() ? "that variant failed to compile or load"
                                               : "it assumes more of its arguments");
      if (!fewest || news.size() < fewest->size()) fewest = std::move(news);
    }
  }
  const std::string why = fewest
                              ? fmt::format("against the nearest variant that there is, {}", fmt::join(*fewest, "; "))
                              : "it has no variant yet";
  throw CompileForbidden(
      fmt::format("compiles are forbidden, and this call needs one: {}\n  prepare this signature, or the general "
                  "variant, before forbidding compiles",
                  why));
}

void KernelState::warn_of_many_traces() {
  constexpr size_t kManyValues = 32;
  for (size_t i = 0; i < types_.size() && !warned_ && families_.size() >= kManyValues; ++i) {
    // The kernel library fills these with tiles from a fixed set, so its callers could not act on the warning.
    if (types_[i].starts_with("tw::kernels::")) continue;
    std::set<std::string_view> values;
    for (const auto& [key, family] : families_)
      if (family.made_by_launch) values.insert(family.constants[i]);
    warned_ = values.size() >= kManyValues;
    if (warned_)
      std::fputs(fmt::format("tilewright: warning: kernel '{}' has been compiled for {} values of parameter {} ({})\n"
                             "  a plain C++ parameter is compiled in; make it a tw::Index or tw::Scalar, or round it "
                             "to a few values\n",
                             name, values.size(), i + 1, types_[i])
                     .c_str(),
                 stderr);
  }
}

void KernelState::rethrow_at(const LaunchError& error, const char* file, int line) const {
  throw LaunchError(fmt::format("{}:{}: error: kernel '{}': {}", file, line, name, error.what()));
}

}  // namespace detail
}  // namespace tw
