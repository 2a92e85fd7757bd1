// A program for the tests that need a fresh process. It is built twice, with two values of INCREMENT.
#include <sys/syscall.h>
#include <sys/wait.h>
#include <tilewright/tilewright.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>

namespace {

tw::Tile<float> helper(const tw::Tile<float>& x) { return x + INCREMENT; }

void increment(tw::Ptr<float> data, int count) {
  const auto at = data + tw::arange(count);
  tw::store(at, helper(tw::load(at)));
}

void launch(const std::string& name) {
  const auto device = tw::Device::open(name);
  const auto data = device.upload(std::vector<float>(64, 1));
  tw::Kernel("increment", increment).launch(device, {1}, data, 64);
  std::printf("result %g on %s, compiles %d\n", data.download().back(), device.name().c_str(),
              static_cast<int>(tw::compile_counts().compiles));
}

/// Only the child returns true; the parent waits for it.
bool in_child() {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child != 0) waitpid(child, nullptr, 0);
  return child == 0;
}

bool kill_in_write = false;

}  // namespace

// It stands in for the C library's, so that a write to the cache can be cut short by a real SIGKILL.
extern "C" TW_API ssize_t write(int file, const void* data, size_t bytes) {
  const bool die = kill_in_write && file > STDERR_FILENO;
  const ssize_t written = syscall(SYS_write, file, data, die ? bytes / 2 : bytes);
  if (die) std::raise(SIGKILL);
  return written;
}

/// Takes steps, in order.
int main(int argc, char** argv) try {
  for (int i = 1; i < argc; ++i) {
    const std::string step = argv[i];
    if (step == "launch" && i + 1 < argc) launch(argv[++i]);
    if (step == "kill-in-write") kill_in_write = true;
    if (step == "fork" && !in_child()) return 0;
    if (step == "drop-root" && geteuid() == 0 && setuid(65534) != 0) return 2;
    if (step == "exit-early") {
      static const tw::Kernel kernel("increment", increment);
      for (int count = 1; count <= 8; ++count) kernel.prepare("sm_80", nullptr, 512 * count);
    }
  }
  return 0;
} catch (const tw::Error& error) {
  std::printf("error: %s\n", error.what());
  return 1;
}
