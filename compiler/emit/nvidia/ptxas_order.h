#pragma once

#include "compiler/emit/nvidia/ptx_emitter.h"

namespace tw::compiler {

/// ptxas reorders instructions freely, but not past a loop, even one that is never entered.
inline void keepEarlierWorkAbove(PtxEmitter& emitter) {
  Assembly ptx(emitter.builder);
  ptx.emit(
      fmt::format("{{ .reg .pred never; setp.lt.s32 never, {}, 0;\n\t@!never bra.uni onward;\n\t"
                  "asleep: nanosleep.u32 0; bra.uni asleep;\n\tonward: }}",
                  ptx.in(emitter.indexer.toInteger(emitter.warp(), 32))));
}

}  // namespace tw::compiler
