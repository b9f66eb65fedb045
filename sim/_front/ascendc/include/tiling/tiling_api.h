#pragma once

#include "kernel_operator.h"
// After the above.
#include "ascendsim/matmul/host_tiling.h"
