#include "support/crowding.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>

namespace physkern {
namespace {

constexpr double kWindow = 0.012;       // seconds over which a thread is judged: a few time slices
constexpr double kQueuedShare = 0.25;   // of that time; sharing a core equally gives a half
constexpr double kShortestRest = 0.02;  // seconds until all threads are tried again; a passing stall costs no more
constexpr double kLongestRest = 1.0;    // each try costs about one window

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

// Callers on several threads may interleave their updates, which only changes how long a rest lasts.
std::atomic<int> most_threads{1};
std::atomic<double> rest{kShortestRest};
std::atomic<double> rest_ends{0};

struct ThreadTimes {
  double running = 0;
  double queued = 0;
};

ThreadTimes thread_times() {
  ThreadTimes nanoseconds;
  std::ifstream("/proc/thread-self/schedstat") >> nanoseconds.running >> nanoseconds.queued;
  return {1e-9 * nanoseconds.running, 1e-9 * nanoseconds.queued};
}

}  // namespace

bool waits_for_a_core() {
  thread_local double last_look = now();
  thread_local ThreadTimes before = thread_times();
  if (now() - last_look < kWindow) return false;
  last_look = now();
  const ThreadTimes times = thread_times();
  const double queued = times.queued - before.queued;
  const double total = times.running - before.running + queued;
  if (total < kWindow / 2) return false;
  before = times;
  return queued > kQueuedShare * total;
}

int uncrowded_threads(int wanted) { return now() < rest_ends ? std::min<int>(wanted, most_threads) : wanted; }

void report_crowding(int team, int crowded) {
  const double since_rest = now() - rest_ends;
  if (since_rest > 0) rest = since_rest < 8 * kWindow + rest ? std::min(2 * rest, kLongestRest) : kShortestRest;
  // Two members on one core both queue, and one of them may stay.
  most_threads = std::max(1, team - (crowded + 1) / 2);
  rest_ends = now() + rest;
}

}  // namespace physkern
