#include "frontend/jit/background.h"

#include <pthread.h>
#include <tilewright/compiled_kernel.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>

#include "runtime/support/cores.h"

namespace tw {
namespace {

struct Job {
  std::function<void()> run;
  detail::AtExit at_exit;
};

class Pool {
 public:
  void submit(Job job) {
    const std::lock_guard lock(mutex_);
    if (closed_) return;
    jobs_.push_back(std::move(job));
    start_workers();
  }

  void wait() {
    std::unique_lock lock(mutex_);
    start_workers();
    changed_.wait(lock, [&] { return workers_ == 0 && !paused_; });
  }

  void close() {
    std::unique_lock lock(mutex_);
    closed_ = true;
    std::erase_if(jobs_, [](const Job& job) { return job.at_exit == detail::AtExit::drop; });
    changed_.wait(lock, [&] { return workers_ == 0; });
  }

  /// Returns with the mutex held and no job running, so that a forked child inherits no lock that a job held.
  void pause() {
    std::unique_lock lock(mutex_);
    paused_ = true;
    changed_.wait(lock, [&] { return workers_ == 0; });
    lock.release();
  }

  void resume() {
    paused_ = false;
    start_workers();
    changed_.notify_all();
    mutex_.unlock();
  }

 private:
  void start_workers() {
    try {
      for (size_t started = 0; !paused_ && started < jobs_.size() && workers_ < limit_; ++started, ++workers_)
        std::thread([this] { work(); }).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): whoever needs a job's result does the job
    }
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (!jobs_.empty() && !paused_) {
      auto job = std::move(jobs_.front().run);
      jobs_.pop_front();
      lock.unlock();
      job();
      job = nullptr;
      lock.lock();
    }
    --workers_;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  const int limit_ = detail::usable_cores();
  int workers_ = 0;
  bool paused_ = false, closed_ = false;
};

Pool* pool = new Pool;

// A compile that is running when the process exits must end before LLVM's statics are destroyed. Some of those are
// made later than any atexit handler that we could register, and so go first; but the main thread's thread_local
// objects go before them all.
struct ExitGuard {
  void arm() {}
  ~ExitGuard() {
    if (gettid() == getpid()) pool->close();
  }
};
thread_local ExitGuard exit_guard;

// A thread has its guard only once it has used it, and the compiler may drop a variable that merely points to it.
[[gnu::constructor]] void arm_loading_thread() { exit_guard.arm(); }

}  // namespace

void detail::run_in_background(std::function<void()> job, AtExit at_exit) {
  static std::once_flag once;
  std::call_once(once, [] {
    std::atexit([] { pool->close(); });
    pthread_atfork([] { pool->pause(); }, [] { pool->resume(); }, [] { pool = new Pool; });
  });
  pool->submit({std::move(job), at_exit});
}

void wait_for_compiles() { pool->wait(); }

}  // namespace tw
