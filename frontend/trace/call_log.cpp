#include "frontend/trace/call_log.h"

#include <fmt/format.h>

#include <atomic>
#include <bit>
#include <utility>

namespace tw::detail {
namespace {

thread_local CallLog* current_log = nullptr;
std::atomic<uint32_t> log_count = 0;

}  // namespace

CallLog::CallLog(std::string_view kernel, const RunTimeValues& arguments, Oracle oracle)
    : hash_{}, oracle_(oracle), id_(++log_count) {
  XXH3_128bits_reset(&hash_);
  add_text(kernel);
  for (const RunTimeValue& value : arguments) add_number(value.rank);
}

CallLog::Current::Current(CallLog* log) : outer_(std::exchange(current_log, log)) {}
CallLog::Current::~Current() { current_log = outer_; }
CallLog* CallLog::current() { return current_log; }

void CallLog::add_call(std::string_view name) {
  ++calls_;
  add_text(name);
}

void CallLog::add_number(int64_t number) { XXH3_128bits_update(&hash_, &number, sizeof number); }

void CallLog::add_text(std::string_view text) {
  add_number(std::ssize(text));
  XXH3_128bits_update(&hash_, text.data(), text.size());
}

void CallLog::add_variable(Handle handle) {
  const auto found = variables_.find(std::bit_cast<uint64_t>(handle));
  add_number(found == variables_.end() ? -1 : found->second);
}

void CallLog::declare(Handle handle) { variables_[std::bit_cast<uint64_t>(handle)] = declarations_++; }

void CallLog::add_answer(std::vector<int64_t> numbers) {
  const uint64_t asked = question();
  add_number(std::ssize(numbers));
  for (const int64_t number : numbers) add_number(number);
  answers_.push_back({asked, std::move(numbers)});
}

std::vector<Handle> CallLog::new_handles(int64_t count) {
  std::vector<Handle> handles(count);
  for (Handle& handle : handles) handle = new_handle();
  return handles;
}

std::vector<int64_t> CallLog::ask() const {
  auto answer = oracle_.answer_to(question());
  if (!answer) throw NotRecorded();
  return std::move(*answer);
}

void CallLog::check_length() const {
  if (calls_ > oracle_.most_calls) throw NotRecorded();
}

uint64_t CallLog::question() const { return XXH3_128bits_digest(&hash_).low64; }

RecordedCalls CallLog::result() const {
  const XXH128_hash_t all = XXH3_128bits_digest(&hash_);
  return {fmt::format("{:016x}{:016x}", all.high64, all.low64), calls_, answers_};
}

}  // namespace tw::detail
