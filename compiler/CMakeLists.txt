tw_component(tw_compiler MLIR
  compile.cpp
  diagnostics.cpp
  pipeline.cpp
  target.cpp
  text.cpp
  analysis/accesses.cpp
  analysis/cheap.cpp
  analysis/dots.cpp
  analysis/fact_rules.cpp
  analysis/facts.cpp
  analysis/moves.cpp
  analysis/shape_maps.cpp
  analysis/shared_accesses.cpp
  analysis/spans.cpp
  passes/allocate_shared.cpp
  passes/annotate_facts.cpp
  passes/assign_layouts/assign_layouts.cpp
  passes/assign_layouts/problem.cpp
  passes/assign_layouts/wishes.cpp
  passes/check_limits.cpp
  passes/expand_debug.cpp
  passes/expand_views.cpp
  passes/guard_padding.cpp
  passes/insert_barriers.cpp
  passes/legalize.cpp
  passes/pipeline_loads.cpp
  passes/plan_moves.cpp
  passes/recompute_indices.cpp
  passes/rewrite_carried_offsets.cpp
  passes/rewriting.cpp
  passes/simplify.cpp
  passes/split_reductions.cpp
  passes/stage_dots.cpp
  passes/vectorize.cpp)

tw_component(tw_emit MLIR
  emit/assembly.cpp
  emit/atomic.cpp
  emit/back_end.cpp
  emit/combining.cpp
  emit/control.cpp
  emit/conversions.cpp
  emit/elementwise.cpp
  emit/emitter.cpp
  emit/floats.cpp
  emit/function.cpp
  emit/global_access.cpp
  emit/index.cpp
  emit/indexing.cpp
  emit/inline_ptx.cpp
  emit/integers.cpp
  emit/libdevice.cpp
  emit/mma.cpp
  emit/move.cpp
  emit/ptxas_faults.cpp
  emit/shared_access.cpp)
set_source_files_properties(emit/libdevice.cpp PROPERTIES
  COMPILE_DEFINITIONS TW_LIBDEVICE="${TW_LIBDEVICE}" OBJECT_DEPENDS ${TW_LIBDEVICE} SKIP_PRECOMPILE_HEADERS ON)

add_subdirectory(interp)
