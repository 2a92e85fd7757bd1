tw_component(tw_tracer MLIR tracer.cpp variable.cpp site.cpp conversion.cpp elementwise.cpp math.cpp shaping.cpp
             memory.cpp view.cpp reduce.cpp dot.cpp program.cpp cluster.cpp recheck.cpp loop.cpp branch.cpp debug.cpp
             inline_ptx.cpp sort.cpp transcript.cpp widen_offsets.cpp trace.cpp)

tw_component(tw_entry_points entry_points.cpp)
target_compile_definitions(tw_entry_points PRIVATE TW_HAS_TRACER=1)

# The parts of the language that need no tracer.
tw_component(tw_language AOT call_log.cpp grid_places.cpp random.cpp)
