// The vector library.
#pragma once

#include "library/host.h"
#include "library/maths.h"
#include "library/norms.h"
#include "library/quantisation.h"
#include "library/reductions.h"
#include "library/shapes.h"
#include "library/softmax.h"
#include "library/tiling_data.h"
