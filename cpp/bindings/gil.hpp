// Leaves the interpreter for the core, and comes back.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <thread>

namespace physkern::bindings {

inline thread_local PyThreadState* saved_state = nullptr;

inline void release_gil() { saved_state = PyEval_SaveThread(); }

// At exit, Python before 3.14 ends a daemon thread that asks for the GIL by unwinding its stack. That would abort the
// process at our first destructor, so the thread sleeps here until the process is gone.
inline void take_gil() {
  struct Sleeper {
    bool unwinding = true;
    ~Sleeper() {
      while (unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } sleeper;
  PyEval_RestoreThread(saved_state);
  sleeper.unwinding = false;
}

template <void (*Enter)(), void (*Leave)()>
struct Scope {
  Scope() { Enter(); }
  ~Scope() noexcept(false) { Leave(); }
};

template <class Call>
auto without_gil(Call call) {
  const Scope<release_gil, take_gil> released;
  return call();
}

// Within `without_gil`, on the same thread.
using GilHeld = Scope<take_gil, release_gil>;

}  // namespace physkern::bindings
