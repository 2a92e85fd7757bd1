tw_component(tw_explain MLIR explain.cpp footprint.cpp layouts.cpp replay.cpp stages.cpp)
