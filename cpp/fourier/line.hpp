#pragma once

#include "fourier/moments.hpp"

namespace physkern {

// The moments on a line whose table stays in cache, so that its rows need no sorting. It runs on one thread.
Moments line_moments(const Rows& rows, const Axes& axes, const Plan& plan);

}  // namespace physkern
