#include "frontend/ggml/ops/ops.h"

namespace tw::ggml {

const Op* find_op(ggml_op op) {
  switch (op) {
    case GGML_OP_ADD:
    case GGML_OP_SUB:
    case GGML_OP_MUL:
    case GGML_OP_DIV:
    case GGML_OP_SQR:
    case GGML_OP_SQRT:
    case GGML_OP_LOG:
    case GGML_OP_SIN:
    case GGML_OP_COS:
    case GGML_OP_SCALE:
    case GGML_OP_CLAMP:
    case GGML_OP_FILL:
    case GGML_OP_UNARY:
    case GGML_OP_GLU:
      return &kElementwise;
    case GGML_OP_NORM:
    case GGML_OP_RMS_NORM:
      return &kNorm;
    case GGML_OP_SOFT_MAX:
      return &kSoftmax;
    case GGML_OP_SUM_ROWS:
      return &kSumRows;
    case GGML_OP_ARGSORT:
      return &kArgsort;
    case GGML_OP_CPY:
    case GGML_OP_CONT:
    case GGML_OP_DUP:
      return &kCopy;
    case GGML_OP_GET_ROWS:
      return &kGetRows;
    case GGML_OP_SET_ROWS:
      return &kSetRows;
    case GGML_OP_ROPE:
      return &kRope;
    case GGML_OP_MUL_MAT:
      return &kMulMat;
    case GGML_OP_MUL_MAT_ID:
      return &kMulMatId;
    case GGML_OP_FLASH_ATTN_EXT:
      return &kAttention;
    default:
      return nullptr;
  }
}

}  // namespace tw::ggml
