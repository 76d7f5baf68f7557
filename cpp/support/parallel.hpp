// The one place for threads and interrupts.
#pragma once

#include <algorithm>
#include <functional>

#include "support/types.hpp"

namespace physkern {

// Threads that a loop started here would get: 1 without OpenMP, inside another loop, and in a forked child.
int available_threads();

// Caps that count for the whole process.
void limit_cores(int cores);

// How many of them a job of about this many processor cycles repays.
int threads_for(double cycles);

// Runs task(i, thread) for i in [0, count), with thread in [0, threads). Tasks go to whichever thread is free, so for
// repeatable bits a task's result must not depend on its thread. The first exception cancels the rest and is rethrown.
// Fewer threads run while the machine is busy, which for that reason changes no result.
void parallel_for(Index count, int threads, const std::function<void(Index, int)>& task);

template <class T>
void parallel_fill(T* data, Index size, T value) {
  constexpr Index kTask = (1 << 21) / sizeof(T);
  parallel_for(ceil_div(size, kTask), threads_for(static_cast<double>(size)),
               [&](Index i, int) { std::fill(data + i * kTask, data + std::min(size, (i + 1) * kTask), value); });
}

// `check` is called between tasks, on the calling thread, and throws to stop the work. So a long task needs a
// parallel_for of its own, which runs on its thread.
void set_interrupt_check(void (*check)());

}  // namespace physkern
