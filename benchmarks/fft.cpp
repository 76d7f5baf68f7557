// Prints the seconds that the core's FFT takes for each line of each given length. own_code.py builds and runs it.
#include "fourier/fft.hpp"

#include <chrono>
#include <cstdio>
#include <cstdlib>

int main(int count, char** lengths) {
  using namespace physkern;
  for (int argument = 1; argument < count; ++argument) {
    const Index length = std::atol(lengths[argument]), repeats = 20'000'000 / length;
    const LaneTransform transform(length);
    std::vector<ComplexLanes> lines(2 * length, ComplexLanes::zero());
    const auto start = std::chrono::steady_clock::now();
    double kept = 0;  // so that the loop is not optimised away
    for (Index i = 0; i < repeats; ++i) kept += transform(lines.data(), lines.data() + length)->sum().real();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    std::printf("%g\n", kept + taken.count() / static_cast<double>(repeats * kWidth));
  }
}
