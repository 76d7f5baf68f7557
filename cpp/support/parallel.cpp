#include "support/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <limits>

#include "support/crowding.hpp"

#ifdef _OPENMP
#include <omp.h>
#ifndef _WIN32
#include <pthread.h>
#endif
#endif

namespace physkern {
namespace {

constexpr double kCyclesPerThread = 6e4;  // waking a thread costs about a third of this

void (*interrupt_check)() = [] {};
int most_cores = std::numeric_limits<int>::max();

// Set while this thread works in a team.
struct Member {
  int thread;
  const std::atomic<bool>& failed;
};
thread_local const Member* member = nullptr;

struct Cancelled {};  // another member has failed, and its exception is the one to report

void poll() {
  if (member && member->failed) throw Cancelled{};
  if (!member || member->thread == 0) interrupt_check();
}

#ifdef _OPENMP
bool forked = false;
#ifndef _WIN32
// libgomp's pool does not survive a fork, and a parallel region in the child would wait for it for ever.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });
#endif

void run_on_team(Index count, int threads, const std::function<void(Index, int)>& task) {
  std::atomic<Index> next{0};
  std::atomic<bool> failed{false};
  std::atomic<int> crowded{0};
  std::exception_ptr failure;
#pragma omp parallel num_threads(threads)
  {
    const Member self{omp_get_thread_num(), failed};
    member = &self;
    try {
      for (Index i = next++; i < count; i = next++) {
        poll();
        task(i, self.thread);
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
    member = nullptr;
    if (threads > 1 && waits_for_a_core()) ++crowded;
  }
  if (crowded > 0) report_crowding(threads, crowded);
  if (failure) std::rethrow_exception(failure);
}
#endif

}  // namespace

int available_threads() {
#ifdef _OPENMP
  if (!forked && !member) return std::min(omp_get_max_threads(), most_cores);
#endif
  return 1;
}

int threads_for(double cycles) {
  return static_cast<int>(std::clamp(cycles / kCyclesPerThread, 1.0, static_cast<double>(available_threads())));
}

void parallel_for(Index count, [[maybe_unused]] int threads, const std::function<void(Index, int)>& task) {
#ifdef _OPENMP
  // Even as a team of one, so that loops within a task are cut alike.
  if (threads > 1 && count > 1) return run_on_team(count, uncrowded_threads(threads), task);
#endif
  for (Index i = 0; i < count; ++i) {
    poll();
    task(i, 0);
  }
}

void limit_cores(int cores) { most_cores = cores; }

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

}  // namespace physkern
