// The whole kernel library. docs/reference/kernels.md describes it. A source file builds faster if it includes only the
// headers that it needs.
#pragma once

#include <tilewright/kernels/attention.h>
#include <tilewright/kernels/attention_backward_with.h>
#include <tilewright/kernels/attention_with.h>
#include <tilewright/kernels/block_scaled.h>
#include <tilewright/kernels/delta_rule.h>
#include <tilewright/kernels/elementwise.h>
#include <tilewright/kernels/experts.h>
#include <tilewright/kernels/gradients.h>
#include <tilewright/kernels/grouped_matmul.h>
#include <tilewright/kernels/linear_with.h>
#include <tilewright/kernels/map.h>
#include <tilewright/kernels/matmul.h>
#include <tilewright/kernels/model.h>
#include <tilewright/kernels/norm.h>
#include <tilewright/kernels/quantized.h>
#include <tilewright/kernels/reduce.h>
#include <tilewright/kernels/rows.h>
#include <tilewright/kernels/sampling.h>
#include <tilewright/kernels/training.h>
