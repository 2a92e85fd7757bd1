tw_component(tw_autodiff MLIR activity.cpp builder.cpp elementwise_rules.cpp markers.cpp reduction_rules.cpp reverse.cpp
             shape_rules.cpp vjp.cpp)
tw_component(tw_backward MLIR backward/accesses.cpp backward/contractions.cpp backward/forward.cpp backward/launch.cpp
             backward/outputs.cpp backward/plan.cpp backward/positions.cpp backward/retile.cpp
             backward/stage_kernel.cpp)
tw_component(tw_backward_steps backward/steps.cpp)
tw_component(tw_vjp_entry_points entry_points.cpp)
target_compile_definitions(tw_vjp_entry_points PRIVATE TW_HAS_TRACER=1)
