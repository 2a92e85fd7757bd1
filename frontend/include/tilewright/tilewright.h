// All of Tilewright but the kernel library, which is <tilewright/kernels.h>.
#pragma once

#include <tilewright/autotuner.h>
#include <tilewright/backward.h>
#include <tilewright/bind.h>
#include <tilewright/bind_grad.h>
#include <tilewright/kernel.h>
#include <tilewright/language.h>
#include <tilewright/runtime.h>
#include <tilewright/use_bundle.h>
#include <tilewright/vjp.h>
#include <tilewright/warm_up.h>
