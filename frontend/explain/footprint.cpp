#include <tilewright/error.h>

#include "dialects/tile/tile.h"
#include "frontend/explain/parts.h"

namespace tw::detail::explain {
namespace {

/// Keeps a page small: a program's accesses beyond these are only counted.
constexpr size_t kMostAccesses = 2000, kMostRuns = 50000;

class Recorder final : public interp::AccessObserver {
 public:
  explicit Recorder(std::span<const uint64_t> bases) : bases_(bases) {}

  void begin(mlir::Operation* op, interp::AccessKind kind, mlir::Value tile, unsigned bytes) override {
    if (accesses_.size() < kMostAccesses && runs_ < kMostRuns)
      accesses_.push_back({op, kind, tile::shapeOf(tile.getType()), bytes});
    else
      ++omitted_;
  }

  void touch(size_t element, interp::Word address, int argument) override {
    if (omitted_ != 0) return;
    const auto offset = static_cast<int64_t>(address - (argument < 0 ? 0 : bases_[argument]));
    std::vector<Run>& runs = accesses_.back().runs;
    if (!runs.empty() && runs.back().extend(argument, static_cast<int64_t>(element), offset)) return;
    runs.push_back({argument, static_cast<int64_t>(element), 1, offset, 0});
    ++runs_;
  }

  json::Object describe() const {
    static constexpr std::array kKinds = {"load", "store", "atomic"};
    json::Array accesses;
    for (const Access& access : accesses_) {
      json::Array runs;
      for (const Run& run : access.runs)
        runs.push_back(json::Array{run.argument, run.element, run.count, run.offset, run.step});
      accesses.push_back(json::Object{{"place", place_of(access.op)},
                                      {"kind", kKinds[static_cast<size_t>(access.kind)]},
                                      {"shape", json::Array(access.shape)},
                                      {"bytes", access.bytes},
                                      {"runs", std::move(runs)}});
    }
    return json::Object{{"accesses", std::move(accesses)}, {"omitted", omitted_}};
  }

 private:
  /// `count` elements of the tile in a row, whose byte offsets from their argument go up by `step`.
  struct Run {
    int argument;
    int64_t element, count, offset, step;

    bool extend(int next_argument, int64_t next_element, int64_t next_offset) {
      if (next_argument != argument || next_element != element + count) return false;
      if (count == 1) step = next_offset - offset;
      if (next_offset != offset + count * step) return false;
      ++count;
      return true;
    }
  };

  struct Access {
    mlir::Operation* op;
    interp::AccessKind kind;
    llvm::ArrayRef<int64_t> shape;
    unsigned bytes;
    std::vector<Run> runs;
  };

  std::span<const uint64_t> bases_;
  std::vector<Access> accesses_;
  size_t runs_ = 0;
  int64_t omitted_ = 0;
};

}  // namespace

json::Object describe_footprint(const interp::Interpreter& interpreter, interp::Launch launch) {
  Recorder recorder(launch.arguments);
  launch.accessObserver = &recorder;
  json::Value fault = nullptr;
  try {
    interpreter.run(launch);
  } catch (const DeviceError& error) {
    fault = std::string(error.what());
  }
  json::Object footprint = recorder.describe();
  footprint["program"] = json::Array(*launch.onlyProgram);
  footprint["fault"] = std::move(fault);
  return footprint;
}

}  // namespace tw::detail::explain
