tw_component(tw_attention attention.cpp attention_plan.cpp checks.cpp paged_attention.cpp paged_attention_plan.cpp
             write_cache.cpp)
