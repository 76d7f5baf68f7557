#include <chrono>

#include "bindings/arrays.hpp"
#include "support/lanes.hpp"
#include "support/parallel.hpp"

namespace physkern::bindings {
namespace {

// Taking the GIL can wait on other Python threads, so look for Ctrl-C only now and then.
void check_signals() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point last = Clock::now();
  if (Clock::now() - last < std::chrono::milliseconds(100)) return;
  const GilHeld held;
  last = Clock::now();
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

// The variants that this processor and its operating system can run, fastest first.
std::vector<std::string> runnable_variants() {
  std::vector<std::string> names;
#if defined(__x86_64__) && defined(__GNUC__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    names.push_back("avx512");
  if (avx2) names.push_back("avx2");
#endif
  names.push_back("baseline");
  return names;
}

py::dict build_info() {
  py::dict info;
  info["doubles per vector"] = kWidth;
  info["compiler"] = PHYSKERN_COMPILER;
  info["Eigen"] = EIGEN_VERSION_STRING;
#ifdef _OPENMP
  info["OpenMP"] = _OPENMP;
#else
  info["OpenMP"] = "none";
#endif
  return info;
}

}  // namespace
}  // namespace physkern::bindings

PYBIND11_MODULE(PHYSKERN_MODULE, module) {
  using namespace physkern::bindings;
  physkern::set_interrupt_check(check_signals);
  module.def("runnable_variants", runnable_variants);
  module.def("build_info", build_info);
  module.def("available_threads", physkern::available_threads);
  module.def("limit_cores", physkern::limit_cores);
  bind_fourier(module);
  bind_linalg(module);
}
