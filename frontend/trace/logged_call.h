// How an entry point of the language passes through the thread's CallLog. Only entry points include this.
#pragma once

#include <tilewright/error.h>

#include <limits>
#include <span>

#include "frontend/trace/build.h"
#include "frontend/trace/call_log.h"

namespace tw::detail::logged {

inline constexpr bool kHasTracer = TW_HAS_TRACER;

/// An argument that points to `count` elements, or is null.
template <class T>
struct Array {
  T* data;
  int count;
  operator T*() const { return data; }
};
template <class T>
Array<T> array(T* data, int count = 1) {
  return {data, count};
}

/// An argument that the op fills with new variables.
struct Results {
  Handle* data;
  int count;
  operator Handle*() const { return data; }
};

/// An argument that does not change the IR, such as the number of a loop, of which only the latest is valid.
template <class T>
struct Unlogged {
  T value;
  operator T() const noexcept { return value; }
};
using RegionNumber = Unlogged<int>;

template <class T>
inline constexpr bool is_unlogged = false;
template <class T>
inline constexpr bool is_unlogged<Unlogged<T>> = true;

/// The user's code in a loop or a branch.
struct Body {
  Callback<> body;
  CallLog* log = CallLog::current();

  void operator()() const {
    const CallLog::Current resumed(log);
    body();
    if (log) log->add_text("end");
  }
};

/// The user's function from tiles to tiles, such as a combiner. If it has no inputs, it is not called.
struct Mapping {
  Combiner function;
  /// An earlier Mapping of the same call may still set it.
  const int& input_count;
  CallLog* log = CallLog::current();

  void operator()(const Handle* inputs, std::vector<Variable>& outputs) const {
    if (!log) return function(inputs, outputs);
    const CallLog::Current resumed(log);
    for (int i = 0; i < input_count; ++i) log->declare(inputs[i]);
    function(inputs, outputs);
    for (const Variable& each : outputs) log->add_variable(handle_of(each));
  }
};

template <class T, class... Options>
inline constexpr bool is_any_of = (std::is_same_v<T, Options> || ...);

/// Logs all of an argument that can change the IR, but for its line.
template <class T>
void add(CallLog& log, const T& value) {
  const auto add_each = [&](const auto&... parts) { (add(log, parts), ...); };
  if constexpr (is_unlogged<T> || is_any_of<T, Location, Body, Mapping, Results>) {
    // The calls that these lead to are logged in their turn.
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    log.add_number(static_cast<int64_t>(value));
  } else if constexpr (std::is_same_v<T, long double>) {
    constexpr size_t kWithoutPadding = std::numeric_limits<T>::digits == 64 ? 10 : sizeof(T);
    log.add_text({reinterpret_cast<const char*>(&value), kWithoutPadding});
  } else if constexpr (is_any_of<T, const char*, std::string, std::string_view>) {
    log.add_text(value);
  } else if constexpr (std::is_same_v<T, Handle>) {
    log.add_variable(value);
  } else if constexpr (std::is_base_of_v<Variable, T>) {
    log.add_variable(handle_of(value));
  } else if constexpr (std::is_base_of_v<Input, T>) {
    const auto& [tile, number, element, plain_type] = static_cast<const Input&>(value);
    add_each(array(tile), number, element, plain_type);
  } else if constexpr (std::is_same_v<T, ViewRef>) {
    const auto& [data, axes, rank, element_bytes] = value;
    add_each(data, array(axes, rank), element_bytes);
  } else if constexpr (std::is_same_v<T, ViewAxis>) {
    const auto& [size, stride, origin, extent] = value;
    add_each(size, stride, origin, extent);
  } else if constexpr (std::is_same_v<T, Hints>) {
    const auto& [cache, eviction] = value;
    add_each(cache, eviction);
  } else if constexpr (std::is_same_v<T, Shown>) {
    const auto& [kind, input, text, shape] = value;
    add_each(kind, input, text, array(shape));
  } else if constexpr (std::is_same_v<T, Dimension>) {
    add_each(value.index);
  } else if constexpr (std::is_same_v<T, FormatText>) {
    add_each(value.text);
  } else if constexpr (std::is_same_v<T, AxisSelectors>) {
    add_each(value.selectors);
  } else if constexpr (requires { std::span(value.data, value.count); }) {
    add_each(std::span(value.data, value.data ? value.count : 0));
  } else if constexpr (is_optional<T>) {
    add_each(array(value ? &*value : nullptr));
  } else if constexpr (requires { value.end() - value.begin(); }) {
    add_each(value.end() - value.begin());
    for (const auto& element : value) add_each(element);
  } else {
    static_assert(std::is_aggregate_v<T>, "give a pointer its length with logged::array, or add this type here");
    visit_fields(value, add_each);
  }
}

/// Does with an argument what the tracer would. That runs each body once, unless it is checking the trace.
template <class T>
void imitate(CallLog& log, const T& argument) {
  if constexpr (std::is_same_v<T, Body>) {
    argument();
  } else if constexpr (std::is_same_v<T, Mapping>) {
    const std::vector<Handle> inputs = log.new_handles(argument.input_count);
    std::vector<Variable> outputs;
    if (!inputs.empty()) argument(inputs.data(), outputs);
  } else if constexpr (std::is_same_v<T, Results>) {
    for (int i = 0; i < argument.count; ++i) argument.data[i] = log.new_handle();
  }
}

template <class Result>
Result imitated_result(CallLog& log) {
  if constexpr (std::is_same_v<Result, Handle>) {
    return log.new_handle();
  } else if constexpr (std::is_same_v<Result, std::vector<Handle>>) {
    return log.new_handles(std::ssize(log.ask()));
  } else if constexpr (std::is_same_v<Result, Shape>) {
    return Shape(log.ask());
  } else if constexpr (std::is_same_v<Result, int64_t>) {
    const std::vector<int64_t> answer = log.ask();
    return answer.empty() ? 0 : answer.front();
  } else if constexpr (std::is_same_v<Result, int>) {
    return 1;  // a RegionNumber
  } else if constexpr (std::is_same_v<Result, bool>) {
    return false;  // a loop has no second pass
  } else {
    static_assert(std::is_void_v<Result>);
  }
}

/// Logs what an op has given through an argument.
template <class T>
void add_results(CallLog& log, const T& output) {
  if constexpr (std::is_same_v<T, Results>)
    for (const Handle handle : std::span(output.data, output.count)) log.declare(handle);
}

template <class Result>
Result add_result(CallLog& log, Result result) {
  if constexpr (std::is_same_v<Result, Handle>) log.declare(result);
  if constexpr (std::is_same_v<Result, std::vector<Handle>>) {
    log.add_answer(std::vector<int64_t>(result.size()));  // only its length tells anything
    for (const Handle handle : result) log.declare(handle);
  }
  if constexpr (std::is_same_v<Result, Shape>) log.add_answer({result.begin(), result.end()});
  if constexpr (std::is_same_v<Result, int64_t>) log.add_answer({result});
  return result;
}

/// Calls `kBuild` if there is a tracer, and logs the call if there is a log.
template <auto kBuild, class... Arguments>
auto call(const char* name, const Arguments&... arguments) {
  using Result = decltype(kBuild(arguments...));
  constexpr bool kMayThrow = !noexcept(kBuild(std::declval<Arguments>()...));
  CallLog* const log = CallLog::current();
  if (!log) {
    if constexpr (kHasTracer) {
      return kBuild(arguments...);
    } else if constexpr (!kMayThrow) {
      return Result();
    } else {
      throw KernelError("error: tiles exist only inside a kernel\n  launch this function with tw::Kernel");
    }
  }

  log->add_call(name);
  (add(*log, arguments), ...);
  const auto run = [&] {
    if constexpr (kHasTracer) {
      const CallLog::Current paused(nullptr);  // the tracer writes some ops with others
      return kBuild(arguments...);
    } else {
      if constexpr (kMayThrow) log->check_length();
      (imitate(*log, arguments), ...);
      return imitated_result<Result>(*log);
    }
  };
  if constexpr (std::is_void_v<Result>) {
    run();
    (add_results(*log, arguments), ...);
  } else {
    return add_result(*log, run());
  }
}

}  // namespace tw::detail::logged
