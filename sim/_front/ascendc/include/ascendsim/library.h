// The vector library. It is slow to parse, so build.py asks for it only when a program does not compile without.
#pragma once

#include "tiling_data.h"

#ifdef ASC_WITH_LIBRARY
#include "library/host.h"
#include "library/layouts.h"
#include "library/maths.h"
#include "library/norms.h"
#include "library/quantisation.h"
#include "library/reductions.h"
#include "library/shapes.h"
#include "library/softmax.h"
#endif
