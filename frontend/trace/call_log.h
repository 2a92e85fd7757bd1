// Identifies a kernel by what its function does: every call that it makes to the language, with the arguments.
//
// Two functions that make the same calls trace to the same IR. So a program with no tracer can still run a kernel's
// function and tell whether a bundle has its code, whatever types, captures or globals that depends on. All that such a
// function learns from the tracer is the shapes of its tiles, and the bundle holds those answers too.
#pragma once

#include <tilewright/detail/call.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "runtime/bundle/recorded_kernel.h"

namespace tw::detail {

/// Leaves a kernel's function as soon as it has done what no recorded one did.
struct NotRecorded {};

/// What stands in for the tracer.
struct Oracle {
  /// What the tracer answered after the calls with this hash.
  std::optional<std::vector<int64_t>> (*answer_to)(uint64_t question) = nullptr;
  /// Of any recorded kernel. Without the tracer's limit on ops, an endless C++ loop would never be refused.
  int64_t most_calls = 0;
};

class CallLog {
 public:
  /// Only a program with no tracer needs an oracle.
  CallLog(std::string_view kernel, const RunTimeValues& arguments, Oracle oracle = {});

  /// Makes a log, or none, the one of this thread while it lives.
  class Current {
   public:
    explicit Current(CallLog* log);
    ~Current();
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

   private:
    CallLog* outer_;
  };
  static CallLog* current();

  void add_call(std::string_view name);
  void add_number(int64_t number);
  void add_text(std::string_view text);
  /// Variables count by the order in which they were declared here, which leaves out the tracer's own.
  void add_variable(Handle handle);
  void declare(Handle handle);
  void add_answer(std::vector<int64_t> numbers);

  // In place of the tracer.
  Handle new_handle() { return {id_, next_index_++}; }
  std::vector<Handle> new_handles(int64_t count);
  /// These two may throw NotRecorded.
  std::vector<int64_t> ask() const;
  void check_length() const;

  int64_t call_count() const { return calls_; }
  RecordedCalls result() const;

 private:
  uint64_t question() const;

  XXH3_state_t hash_;
  std::vector<RecordedAnswer> answers_;
  std::unordered_map<uint64_t, int64_t> variables_;
  int64_t calls_ = 0, declarations_ = 0;
  Oracle oracle_;
  uint32_t id_, next_index_ = 0;
};

}  // namespace tw::detail
