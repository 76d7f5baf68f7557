// Gives cores up while other work wants them. A team waits for its slowest member, so a member that has to share its
// core stalls every loop for a whole time slice, and spins away its neighbour's time between loops.
#pragma once

namespace physkern {

// Whether the calling thread has lately had to queue for a core. Only Linux tells; elsewhere this is always false.
bool waits_for_a_core();

// How many of `wanted` threads should run now.
int uncrowded_threads(int wanted);

// Tells that this many members of a team had to queue, which makes teams smaller for a while.
void report_crowding(int team, int crowded);

}  // namespace physkern
