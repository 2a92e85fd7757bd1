#pragma once

#include <tilewright/device.h>

#include <functional>
#include <memory>

namespace tw {

/// A CUDA graph: work that is captured once, and then queued again and again with one call.
class TW_API Graph {
 public:
  /// Captures what `work` queues on `stream`, and runs none of it. If `work` throws, the capture ends.
  /// `sim` and `interp` capture nothing: they keep `work`, and call it at each replay.
  Graph(const Stream& stream, std::function<void()> work);

  /// Queues the work on the stream that it was captured from.
  void replay() const;

 private:
  Stream stream_;
  std::function<void()> replay_;
};

}  // namespace tw
