#include "runtime/sim/lanes.h"

#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace tw::sim {

Mask true_lanes(const Word* predicate) {
  Mask mask = 0;
#ifdef __SSE2__
  // Every guarded instruction comes here, and compilers do not find this form.
  for (int lane = 0; lane < kLanes; lane += 4) {
    __m128i four = _mm_loadu_si128(reinterpret_cast<const __m128i*>(predicate + lane));
    mask |= static_cast<Mask>(_mm_movemask_ps(_mm_castsi128_ps(_mm_slli_epi32(four, 31)))) << lane;
  }
#else
  for (int lane = 0; lane < kLanes; ++lane) mask |= (predicate[lane] & 1) << lane;
#endif
  return mask;
}

void copy_lanes(Word* d, const Word* a, Mask mask) {
  if (mask == kAllLanes) {
    std::memmove(d, a, sizeof(Lanes));
    return;
  }
  for (int lane : each_lane(mask)) d[lane] = a[lane];
}

}  // namespace tw::sim
